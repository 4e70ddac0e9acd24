package standin

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/tfvars"
)

const (
	// Program is the name under which a binary should call Terraform and nothing else.
	Program = "terraform"
	// URLVariable tells Terraform where its World listens.
	URLVariable = "STANDIN_URL"

	terraformPath = "/terraform"
)

// Terraform hands a command to the World, and prints the answer.
func Terraform(args []string, stdout io.Writer) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	response, err := http.PostForm(os.Getenv(URLVariable)+terraformPath, map[string][]string{"dir": {dir}, "arg": args})
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }() // It has only been read.
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body) // It has failed either way.
		return fmt.Errorf("the stand-in for Terraform: %s", reason)
	}
	_, err = io.Copy(stdout, response.Body)
	return err
}

// moves is the content of a plan file: the AMI of each member to replace, by key.
type moves map[string]string

func (w *World) serveTerraform(out io.Writer, in *http.Request) error {
	dir, args := in.PostFormValue("dir"), in.PostForm["arg"]
	f := w.fleets[filepath.Base(dir)]
	if f == nil || len(args) < 2 {
		return fmt.Errorf("cannot run %q in %s", args, dir)
	}
	command := args[0]
	if command == "state" {
		command += " " + args[1]
	}
	w.tally.Starts[command]++

	switch command {
	case "state pull":
		state, err := w.recordings.state(f)
		if err == nil {
			_, err = out.Write(state)
		}
		return err
	case "plan":
		return f.plan(dir, args)
	case "show":
		planned, err := readMoves(args[len(args)-1])
		if err != nil {
			return err
		}
		plan := w.recordings.plan(f, planned)
		w.tally.LargestPlan = max(w.tally.LargestPlan, len(plan))
		_, err = out.Write(plan)
		return err
	case "apply":
		planned, err := readMoves(args[len(args)-1])
		if err != nil {
			return err
		}
		return w.apply(f, planned)
	}
	return fmt.Errorf("%s is not supported", command)
}

// plan replaces the members that are named, and those whose variables give another AMI.
func (f *fleet) plan(dir string, args []string) error {
	file := tfvars.File{Path: filepath.Join(dir, "terraform.tfvars"), New: "db_ami_new", Old: "db_ami_old"}
	var planFile string
	var named []string
	for _, arg := range args {
		switch option, value, _ := strings.Cut(arg, "="); option {
		case "-out":
			planFile = value
		case "-var-file":
			file.Path = value // An override holds both variables.
		case "-replace":
			named = append(named, value)
		case "-target":
			return fmt.Errorf("%s is not supported", option)
		}
	}
	values, err := file.Read()
	if err != nil {
		return err
	}
	planned := moves{}
	for _, m := range f.members {
		if ami := values.AMI(m.Key); ami != m.AMI || slices.Contains(named, fmt.Sprintf("aws_instance.db[%q]", m.Key)) {
			planned[m.Key] = ami
		}
	}
	text, err := json.Marshal(planned)
	if err != nil {
		return err
	}
	return os.WriteFile(planFile, text, 0o600)
}

func readMoves(planFile string) (planned moves, err error) {
	text, err := os.ReadFile(planFile)
	if err == nil {
		err = json.Unmarshal(text, &planned)
	}
	return planned, err
}

func (w *World) apply(f *fleet, planned moves) error {
	f.serial++
	for _, m := range f.members {
		if ami, ok := planned[m.Key]; ok {
			if !m.Stopped || !m.Detached {
				return fmt.Errorf("%s is to be replaced, but runs or has its volume", m.Key)
			}
			w.launch(m, ami)
		}
	}
	return nil
}
