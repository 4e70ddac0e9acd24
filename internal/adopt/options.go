package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// Options are what the command line says.
type Options struct {
	Dir       string
	Write     bool
	Only      []string
	VarFiles  []string // from Dir, as for terraform -chdir
	Workspace string   // empty: the one that is selected in Dir
	Binary    string
	Image     config.Image
	Settings  string // empty: rotatord.hcl in Dir
	Log       *zap.Logger
	// Progress hears what is about to take a while.
	Progress func(step string)
}

// resolve checks the options, and completes them from the directory and from any settings in it.
func (o Options) resolve() (dir string, c Choices, err error) {
	if err := checkImage(o.Image); err != nil {
		return "", c, err
	}
	if dir, err = filepath.Abs(o.Dir); err != nil {
		return "", c, err
	}
	dir = resolved(dir)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", c, fmt.Errorf("%s is not a directory; name the one in which you run terraform apply", o.Dir)
	}
	c = Choices{Only: o.Only, Binary: o.Binary, Image: o.Image, Workspace: cmp.Or(o.Workspace, selectedWorkspace(dir))}
	if strings.ContainsRune(c.Binary, filepath.Separator) {
		if c.Binary, err = filepath.Abs(c.Binary); err != nil {
			return "", c, err
		}
	}
	if c.Settings, err = filepath.Abs(cmp.Or(o.Settings, filepath.Join(dir, settingsFile))); err != nil {
		return "", c, err
	}
	c.Settings = inResolvedDir(c.Settings)
	for _, name := range o.VarFiles {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		if _, err := os.Stat(name); err != nil {
			return "", c, fmt.Errorf("--var-file starts at the Terraform directory: %w", err)
		}
		c.VarFiles = append(c.VarFiles, inResolvedDir(name))
	}
	if err := c.readSettings(dir); err != nil {
		return "", c, err
	}
	if len(c.VarFiles) == 0 && len(c.Configured) == 0 && c.Workspace != defaultWorkspace {
		// Every workspace reads terraform.tfvars, and each needs AMIs of its own.
		c.VarFiles = []string{filepath.Join(dir, "rotatord."+identifier(c.Workspace)+".tfvars")}
	}
	return dir, c, nil
}

func checkImage(image config.Image) error {
	switch search := len(image.Owners) > 0 || image.Name != ""; {
	case search && image.SSMParameter != "":
		return errors.New("give either --ssm-parameter, or --owners with --name")
	case search && len(image.Owners) == 0:
		return errors.New("--name needs --owners, since anybody can publish an image under any name")
	case search && image.Name == "":
		return errors.New("--owners needs --name, a pattern such as 'db-*'")
	}
	return nil
}

func selectedWorkspace(dir string) string {
	data := cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")
	if !filepath.IsAbs(data) {
		data = filepath.Join(dir, data)
	}
	selected, _ := os.ReadFile(filepath.Join(data, "environment")) // absent until a workspace is selected
	return cmp.Or(os.Getenv("TF_WORKSPACE"), strings.TrimSpace(string(selected)), defaultWorkspace)
}

// readSettings finds the fleets that the settings have for this state. They
// stand in for --var-file and --binary, so that a second run needs no flags.
func (c *Choices) readSettings(dir string) error {
	if info, err := os.Stat(c.Settings); errors.Is(err, os.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	settings, err := config.Load(c.Settings)
	if err != nil {
		return err
	}
	for _, f := range settings.Fleets {
		c.TakenNames = append(c.TakenNames, f.Name)
		if resolved(f.Terraform.Dir) != dir || f.Terraform.Workspace != c.Workspace {
			continue
		}
		f.TFVars.File = inResolvedDir(f.TFVars.File)
		var files []string
		for _, name := range f.Terraform.VarFiles {
			files = append(files, inResolvedDir(name))
		}
		if !tfvars.AutoLoaded(dir, f.TFVars.File) && !slices.Contains(files, f.TFVars.File) {
			files = slices.Insert(files, 0, f.TFVars.File)
		}
		if len(c.VarFiles) == 0 && len(c.Configured) == 0 {
			c.VarFiles = files
		}
		if slices.Equal(files, c.VarFiles) {
			c.Configured = append(c.Configured, f)
			c.Binary = cmp.Or(c.Binary, f.Terraform.Binary)
		}
	}
	return nil
}
