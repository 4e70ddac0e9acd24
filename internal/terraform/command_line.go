package terraform

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/shell"
)

// CommandLine returns what a person would type, in any folder, to run Terraform as r
// does. An apply names the var files, since one that misses the pins replaces members.
// So does an import, which fails without a variable's value.
func (r *Runner) CommandLine(args ...string) string {
	if len(args) > 0 && (args[0] == "apply" || args[0] == "import") {
		files, _ := r.varArgs(nil, nil) // only an override can fail
		args = slices.Concat(args[:1], files, args[1:])
	}
	binary := r.settings.Binary
	if onPath, _ := exec.LookPath(filepath.Base(binary)); onPath == binary {
		binary = filepath.Base(binary)
	}
	return shell.Command(r.typedEnv(), append([]string{binary, "-chdir=" + r.settings.Dir}, args...)...)
}

// ApplyLine returns the plain apply that a person would type.
func (r *Runner) ApplyLine() string { return r.CommandLine("apply") }

// typedEnv lists the variables without which a command could reach another state.
func (r *Runner) typedEnv() (env []string) {
	selected, _ := os.ReadFile(filepath.Join(r.dataDir, "environment")) // absent until a workspace is selected
	for _, workspace := range []string{r.settings.Workspace, os.Getenv("TF_WORKSPACE"), strings.TrimSpace(string(selected))} {
		if workspace != "" && workspace != defaultWorkspace {
			env = append(env, "TF_WORKSPACE="+r.settings.Workspace)
			break
		}
	}
	if r.dataDir != r.resolve(".terraform") {
		env = append(env, "TF_DATA_DIR="+r.dataDir)
	}
	if r.aws.Profile != "" {
		env = append(env, "AWS_PROFILE="+r.aws.Profile)
	}
	if r.aws.Region != "" {
		env = append(env, "AWS_REGION="+r.aws.Region)
	}
	return env
}
