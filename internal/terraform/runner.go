// Package terraform runs Terraform or OpenTofu in a fleet's directory, and
// reduces their state and plans to what rotatord needs, without the secrets.
//
// It uses os/exec rather than terraform-exec, which is in the way three times.
// That library rejects TF_VAR_ entries once an environment is given. It ends
// every command with an interrupt and a delay, while a lost lease needs a kill
// at once and a deadline needs patience. And it can send Terraform's log only
// to a file, while the id of a state lock must be heard as it is logged.
package terraform

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/tfvars"
)

const (
	defaultWorkspace = "default"
	// lockTimeout outlasts a colleague's short plan, but not their apply.
	lockTimeout = "-lock-timeout=30s"
	// interruptGrace is how long an interrupted apply has to save its state.
	interruptGrace = 2 * time.Minute
)

// Options configure a Runner.
type Options struct {
	Settings config.Terraform
	Vars     tfvars.File
	// Env is added to the process's own environment. Later entries win, and an
	// empty value unsets the variable.
	Env []string
	// AWS is what Env stands for. Commands for a person name this, as Env holds a secret.
	AWS config.AWS
	// StateDir takes a state that Terraform could save nowhere. Only a Runner that applies needs one.
	StateDir string
	// TempDir holds plan files while they are in use. Empty means the system's.
	TempDir string
	Log     *zap.Logger
}

// Runner runs Terraform in one directory and workspace. It is safe for
// concurrent use.
type Runner struct {
	settings config.Terraform // with Binary a path, and Workspace set
	vars     tfvars.File
	env      []string
	aws      config.AWS
	dataDir  string // .terraform, unless TF_DATA_DIR moves it
	stateDir string
	tempDir  string
	log      *zap.Logger
	grace    time.Duration

	mu        sync.Mutex
	onLock    func(id string)
	plans     map[string]*planFolder // by handle
	onWarning func(text string)
	warned    map[string]bool
}

var _ port.Terraform = (*Runner)(nil)

// New finds the binary, and removes the plan files that a killed run left behind.
func New(o Options) (*Runner, error) {
	r := &Runner{
		settings: o.Settings, vars: o.Vars, aws: o.AWS, log: o.Log, grace: interruptGrace,
		plans: map[string]*planFolder{}, warned: map[string]bool{},
	}
	if r.log == nil {
		r.log = zap.NewNop()
	}
	if r.settings.Workspace == "" {
		r.settings.Workspace = defaultWorkspace
	}
	if r.settings.PlanTimeout == 0 {
		r.settings.PlanTimeout = config.DefaultPlanTimeout
	}
	if o.TempDir == "" {
		o.TempDir = os.TempDir()
	}

	var err error
	if r.tempDir, err = filepath.Abs(o.TempDir); err != nil {
		return nil, err
	}
	r.stateDir = cmp.Or(o.StateDir, r.tempDir)
	if r.settings.Dir, err = filepath.Abs(o.Settings.Dir); err != nil {
		return nil, err
	}
	if info, err := os.Stat(r.settings.Dir); err != nil {
		return nil, fmt.Errorf("cannot use the Terraform directory: %w", err)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("cannot use the Terraform directory: %s is a file", r.settings.Dir)
	}
	if r.settings.Binary, err = findBinary(o.Settings.Binary); err != nil {
		return nil, err
	}

	env := environment(os.Environ(), o.Env, r.settings.Workspace)
	for name, value := range env {
		r.env = append(r.env, name+"="+value)
	}
	r.dataDir = r.resolve(".terraform")
	if dir := env["TF_DATA_DIR"]; dir != "" {
		r.dataDir = r.resolve(dir)
	}
	r.sweepPlans()
	return r, nil
}

// OnLock names a function that hears the id of each state lock that Terraform
// is about to take. It has returned by the time the command's own call does.
// Only Terraform's S3 backend tells its ids: OpenTofu logs none.
func (r *Runner) OnLock(hear func(id string)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onLock = hear
}

func findBinary(name string) (string, error) {
	if name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("cannot run the configured Terraform binary: %w", err)
		}
		return filepath.Abs(path)
	}
	for _, name := range []string{"terraform", "tofu"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("neither terraform nor tofu is on PATH; install one, or name it as binary in the terraform block")
}

func environment(inherited, added []string, workspace string) map[string]string {
	env := map[string]string{}
	for i, entry := range slices.Concat(inherited, added) {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case strings.HasPrefix(name, "TF_CLI_ARGS"):
			// It could add -target or -refresh=false behind the guard's back.
		case strings.HasPrefix(name, "TF_LOG"):
			// It could divert the lock ids, or write secrets to a file.
		case value == "" && i >= len(inherited):
			delete(env, name)
		default:
			env[name] = value
		}
	}
	env["TF_WORKSPACE"] = workspace
	env["TF_IN_AUTOMATION"] = "1"
	env["TF_INPUT"] = "0"
	env["CHECKPOINT_DISABLE"] = "1"
	return env
}

// resolve reads a path as Terraform does, from its working directory.
func (r *Runner) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(r.settings.Dir, path)
}
