//go:build system

package e2e

import (
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/rotatord/rotatord/internal/lab"
)

// systemUser may use sudo, and does what the manual says.
const systemUser = "alice"

// service is the packaged daemon on a machine.
type service struct {
	*machine
	daemon *daemonProcess // for its metrics and its posts
}

// installService follows docs/operating.md on a new machine. The unit gets no drop-in.
func (f *fleet) installService() *service {
	f.t.Helper()
	tools, home := filepath.Join(theLab.Root, ".tools", "lab"), filepath.Join(f.Dir, "home")
	m := f.boot(f.t,
		systemPath("dist")+":/mnt/dist",
		filepath.Join(tools, "bin", "terraform")+":/usr/local/bin/terraform",
		filepath.Join(tools, "plugins"), filepath.Join(home, "mirror"), filepath.Join(home, "cli.tfrc"))
	s := &service{m, &daemonProcess{process: m.process, f: f, slack: newDaemonSlack(f.t), url: "http://127.0.0.1:9464"}}
	m.sh("useradd --create-home %s && chmod 0700 ~%[1]s && ln -s /mnt/dist ~%[1]s", systemUser)
	m.write("/etc/sudoers.d/lab", systemUser+" ALL=(ALL) NOPASSWD: ALL\n")
	m.write("/home/"+systemUser+"/token", daemonToken+"\n")

	s.installPackage()
	equal(f.t, "the unit's state after the installation", s.show("UnitFileState")+", "+s.show("ActiveState"), "disabled, inactive")

	m.write("/etc/rotatord/environment", strings.Join(m.labEnv(
		"AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED",
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "TF_CLI_CONFIG_FILE", "CHECKPOINT_DISABLE"), "\n")+"\n")
	m.sh("chmod 0600 /etc/rotatord/environment")
	s.fitSettings()
	steps := strings.NewReplacer("YOUR-REPOSITORY", f.serveOrigin(), "YOUR-SLACK-SECRET-FILE", "token").
		Replace(s.manual("(?s)## Start the service\n+```sh\n(.*?)```"))
	var last outcome
	for step := range strings.Lines(steps) {
		last = s.typeIn(step).wantExit(0)
	}
	last.wantOutput("ready to rotate")
	equal(f.t, "the unit's drop-ins", s.show("DropInPaths"), "")
	return s
}

func (s *service) installPackage() {
	s.t.Helper()
	s.typeIn(strings.Replace(s.manual("`(sudo apt install .*?)`"), "amd64", runtime.GOARCH, 1)).wantExit(0)
}

// manual returns the part of docs/operating.md that a pattern captures.
func (s *service) manual(pattern string) string {
	s.t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(packageRead(s.t, theLab.Root, "docs/operating.md"))
	if found == nil {
		s.t.Fatalf("nothing in docs/operating.md matches %q", pattern)
	}
	return found[1]
}

// typeIn runs a line as the user, whose editor saves the fleet's rotatord.hcl over whatever it opens.
func (s *service) typeIn(line string) outcome {
	s.t.Helper()
	s.write("/mnt/edited", s.f.read("rotatord.hcl"))
	return s.start(systemUser, "export SUDO_EDITOR='cp /mnt/edited'; "+line).wait()
}

// fitSettings makes the fleet's rotatord.hcl the shipped one, less its waits and the
// check that would dial an instance.
func (s *service) fitSettings() {
	s.t.Helper()
	unwanted := regexp.MustCompile(`window \{[^}]*\}|(freeze|min_age|bake) +=.*|check "api".*`)
	s.f.write("rotatord.hcl", unwanted.ReplaceAllString(s.sh("cat /usr/share/rotatord/rotatord.hcl"), ""))
	s.f.merge("rotatord.hcl", fmt.Sprintf("slack { api_url = %q }", s.daemon.slack.URL))
	s.f.configure(`schedule = "@every 2s"`, `health { interval = "1s" }`, fmt.Sprintf("aws { region = %q }", lab.Region))
}

// serveOrigin pushes the fleet's folder to a repository on loopback, and returns its URL.
func (f *fleet) serveOrigin() string {
	f.t.Helper()
	f.write(".git/info/exclude", "rotatord.hcl\n")
	f.gitShare().git("config", "http.receivepack", "true")
	server := httptest.NewServer(&cgi.Handler{
		Path: must(exec.LookPath("git"))(f.t),
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + f.Dir, "GIT_HTTP_EXPORT_ALL=1"},
	})
	f.t.Cleanup(server.Close)
	return server.URL + "/origin.git"
}

// show returns a property of the unit.
func (s *service) show(property string) string {
	s.t.Helper()
	return s.sh("systemctl show --value --property=%s rotatord", property)
}

func (s *service) log() string {
	s.t.Helper()
	return s.sh("journalctl --output=cat --unit=rotatord")
}

func (s *service) untilLogged(text string) {
	s.t.Helper()
	s.until("the journal had "+text, func() bool { return strings.Contains(s.log(), text) })
}
