package cloud

import (
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rotatord/rotatord/internal/rotation/port"
)

var (
	sent       = answer{body: `{"Command":{"CommandId":"c-1"}}`}
	inProgress = answer{body: `{"Status":"InProgress","ResponseCode":-1}`}
	succeeded  = answer{body: `{"Status":"Success","StandardOutputContent":"fine\n"}`}
)

func TestRunCommandWaitsForTheAgentAndTheResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, fake := newFake(t, actions{
			"SendCommand":          inTurn(answer{code: "InvalidInstanceId"}, answer{code: "ThrottlingException"}, answer{unreachable: true}, sent),
			"GetCommandInvocation": inTurn(answer{code: "InvocationDoesNotExist"}, inProgress, succeeded),
		})
		output, err := client.RunCommand(t.Context(), "i-1", strings.Repeat("é", 150), nil, []string{"true"}, 10*time.Second)
		must(t, err)
		equal(t, "output", output, "fine\n")

		request := decode[struct {
			Comment        string
			TimeoutSeconds int
			Parameters     map[string][]string
		}](t, fake.calls[0])
		equal(t, "comment", request.Comment, strings.Repeat("é", 100))
		equal(t, "delivery timeout", request.TimeoutSeconds, 30)
		equal(t, "parameters", request.Parameters, map[string][]string{"commands": script(nil, []string{"true"}), "executionTimeout": {"10"}})
	})
}

func TestRunCommandFailures(t *testing.T) {
	for name, c := range map[string]struct {
		send, result answer
		want, output string
		cancels      int
		ran          bool
	}{
		"exit status":   {sent, answer{body: `{"Status":"Failed","ResponseCode":3,"StandardErrorContent":"no disk"}`}, "c-1 on i-1: exit status 3", "no disk", 0, true},
		"undelivered":   {sent, answer{body: `{"Status":"Failed","StatusDetails":"Undeliverable","ResponseCode":-1}`}, "ended as Undeliverable", "", 0, false},
		"no program":    {sent, answer{body: `{"Status":"Failed","ResponseCode":127}`}, "exit status 127", "", 0, false},
		"too slow":      {sent, answer{body: `{"Status":"TimedOut","StatusDetails":"ExecutionTimedOut","ResponseCode":-1}`}, "ended as ExecutionTimedOut", "", 0, true},
		"never ends":    {sent, inProgress, "timed out after 1m0s", "", 1, true},
		"unreadable":    {sent, answer{code: "AccessDeniedException"}, "AccessDeniedException", "", 1, false},
		"no agent":      {answer{code: "InvalidInstanceId"}, succeeded, "SSM agent is not registered", "", 0, false},
		"not permitted": {answer{code: "AccessDeniedException"}, succeeded, "sending a command to i-1", "", 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, fake := newFake(t, actions{"SendCommand": inTurn(c.send), "GetCommandInvocation": inTurn(c.result), "CancelCommand": always("{}")})
				output, err := client.RunCommand(t.Context(), "i-1", "", nil, []string{"true"}, time.Minute)
				wantError(t, err, c.want)
				equal(t, "output", output, c.output)
				equal(t, "cancellations", len(fake.callsOf("CancelCommand")), c.cancels)
				equal(t, "whether it says something of the member", !port.NotRun(err), c.ran)
			})
		})
	}
}

func TestACommandWhoseAnswerWasLostIsNotSentAgain(t *testing.T) {
	client, fake := newFake(t, actions{"SendCommand": inTurn(answer{lost: true}, sent)})
	_, err := client.RunCommand(t.Context(), "i-1", "", nil, []string{"fail-over"}, time.Minute)
	wantError(t, err, "sending a command to i-1")
	equal(t, "calls", len(fake.calls), 1)
}

func TestScriptInARealShell(t *testing.T) {
	const awkward = "it's \"$(echo no)\" `echo no` {{ssm:/name}} \\ * ;\nsecond line"
	for name, c := range map[string]struct {
		commands []string
		output   string
		status   int
	}{
		"one shell":          {[]string{"x=1", "cd /", `echo "$x$PWD" # a comment`}, "1/\n", 0},
		"an early failure":   {[]string{"sh -c 'exit 3'", "echo reached"}, "", 3},
		"a failed and":       {[]string{"false && true", "echo reached"}, "", 1},
		"a failed not":       {[]string{"! true", "echo reached"}, "", 1},
		"a handled failure":  {[]string{"false || echo handled"}, "handled\n", 0},
		"inside a heredoc":   {[]string{"false\necho reached"}, "", 1},
		"the reboot code":    {[]string{"exit 194"}, "exit status 194\n", 1},
		"the skipping code":  {[]string{"sh -c 'exit 168'"}, "exit status 168\n", 1},
		"values stay text":   {[]string{`printf %s "$ROTATORD_MEMBER"`}, awkward, 0},
		"braces stay braces": {[]string{`echo '{{.State}}' ${#ROTATORD_EMPTY}`}, "{{.State}} 0\n", 0},
	} {
		t.Run(name, func(t *testing.T) {
			text := strings.Join(script([]string{"ROTATORD_MEMBER=" + awkward, "ROTATORD_EMPTY="}, c.commands), "\n")
			if strings.Contains(text, "{{") {
				t.Errorf("SSM would fill in a parameter:\n%s", text)
			}
			shell := exec.CommandContext(t.Context(), "sh", "-c", text)
			output, err := shell.CombinedOutput()
			if shell.ProcessState == nil {
				t.Fatal(err)
			}
			equal(t, "output", string(output), c.output)
			equal(t, "exit status", shell.ProcessState.ExitCode(), c.status)
		})
	}
}
