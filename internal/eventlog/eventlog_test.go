package eventlog

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
)

func TestTheUsualLogHasProgressAndTrouble(t *testing.T) {
	var out strings.Builder
	format := zapcore.EncoderConfig{
		MessageKey: "msg", LevelKey: "level", ConsoleSeparator: " ",
		EncodeLevel: zapcore.LowercaseLevelEncoder, EncodeDuration: zapcore.StringDurationEncoder, EncodeTime: zapcore.RFC3339TimeEncoder,
	}
	log := zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.AddSync(&out), zap.InfoLevel))
	for _, e := range []event.Event{
		{Kind: event.Ended, Outcome: journal.UpToDate},
		{Kind: event.Ended, Outcome: journal.Busy},
		{Kind: event.StepStarted, Step: "apply"},
		{Kind: event.StepDone, Fleet: "db", Step: "apply", Batch: 2, Members: []journal.Rotated{{Key: "b"}}, Took: 1500*time.Millisecond + 7},
		{Kind: event.Ended, Outcome: journal.Refused, Next: "rotate plan db"},
		{Kind: event.Ended, Outcome: journal.Halted, Message: "one\ntwo", Situation: []string{"b is absent"}},
		{Kind: event.Started, Purpose: journal.ToReplace},
		{Kind: event.Scheduled, Notice: &journal.Notice{Member: "a", Instance: "i-1", Code: "instance-stop", NotBefore: time.Unix(0, 0).UTC()}},
		{Kind: event.Scheduled, Urgent: true},
	} {
		Write(log, e)
	}
	want := `info step-done {"fleet": "db", "step": "apply", "batch": 2, "members": ["b"], "took": "1.5s"}
warn ended {"outcome": "refused", "next": "rotate plan db"}
error ended {"outcome": "halted", "message": "one\ntwo", "situation": ["b is absent"]}
info started {"purpose": "replace"}
warn scheduled-event {"member": "a", "instance": "i-1", "code": "instance-stop", "not_before": "1970-01-01T00:00:00Z"}
error scheduled-event
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("the log differs (-want +got):\n%s", diff)
	}
}
