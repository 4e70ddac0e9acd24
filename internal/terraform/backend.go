package terraform

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"github.com/rotatord/rotatord/internal/terraform/source"
)

// Backend says where a state lives.
type Backend struct {
	Type string // such as "local", "s3" or "cloud"
	// Key names the state. For a remote one it is the same on every host, and
	// holds no credentials.
	Key   string
	Local bool
	// RemoteExecution marks HCP Terraform and its kin, where a saved plan may
	// run elsewhere, with other variables and credentials.
	RemoteExecution bool

	file string // of a local state
}

// backendRecord is what `terraform init` saved of the backend. Unlike the
// source, it includes what -backend-config gave.
type backendRecord struct {
	Type   string                     `json:"type"`
	Config map[string]json.RawMessage `json:"config"`
}

// Backend reads what the directory was initialised with. It starts no process.
func (r *Runner) Backend() (Backend, error) {
	var saved struct {
		Backend backendRecord `json:"backend"`
	}
	file := filepath.Join(r.dataDir, "terraform.tfstate")
	switch src, err := os.ReadFile(file); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return Backend{}, fmt.Errorf("reading the backend's settings: %w", err)
	case json.Unmarshal(src, &saved) != nil:
		return Backend{}, r.notInitialised(file + " is damaged")
	}

	// Without this, a fresh clone would pass for one with an empty local state.
	declared, err := source.Backend(r.settings.Dir)
	if err != nil {
		return Backend{}, err
	}
	switch declared {
	case saved.Backend.Type:
	case "cloud", "remote":
		saved.Backend = backendRecord{Type: declared} // enough to refuse it
	case "":
		return Backend{}, r.notInitialised("its " + saved.Backend.Type + " backend is no longer declared")
	default:
		return Backend{}, r.notInitialised("its " + declared + " backend is not set up")
	}
	return r.describe(saved.Backend), nil
}

// Source scans the directory's configuration, and the modules that it calls.
func (r *Runner) Source() (*source.Module, error) { return source.Load(r.settings.Dir, r.dataDir) }

// placeSettings are those that say where a state is, across the backends.
// Addresses and connection strings may hold passwords, and are cleaned first.
var placeSettings = []string{
	"hostname", "organization", "storage_account_name", "container_name", "bucket",
	"namespace", "secret_suffix", "schema_name", "prefix", "path", "key",
}

func (r *Runner) describe(saved backendRecord) Backend {
	setting := func(name string) (value string) {
		_ = json.Unmarshal(saved.Config[name], &value) // unset unless it is a string
		return value
	}
	b, workspace := Backend{Type: cmp.Or(saved.Type, "local")}, r.settings.Workspace
	switch b.Type {
	case "local":
		b.file = cmp.Or(setting("path"), "terraform.tfstate")
		if workspace != defaultWorkspace {
			b.file = filepath.Join(cmp.Or(setting("workspace_dir"), "terraform.tfstate.d"), workspace, "terraform.tfstate")
		}
		b.file = r.resolve(b.file)
		b.Local, b.Key = true, "local:"+withoutLinks(b.file)
	case "s3":
		key := setting("key")
		if workspace != defaultWorkspace {
			key = path.Join(cmp.Or(setting("workspace_key_prefix"), "env:"), workspace, key)
		}
		b.Key = "s3://" + setting("bucket") + "/" + key
	default:
		b.RemoteExecution = b.Type == "cloud" || b.Type == "remote"
		place := []string{withoutCredentials(setting("address")), withoutCredentials(setting("conn_str"))}
		for _, name := range placeSettings {
			place = append(place, setting(name))
		}
		b.Key = b.Type + ":" + path.Join(append(place, workspace)...)
	}
	return b
}

// withoutLinks resolves as much of a path as exists, so that two ways to one
// state share a lock.
func withoutLinks(file string) string {
	if real, err := filepath.EvalSymlinks(file); err == nil {
		return real
	}
	if parent := filepath.Dir(file); parent != file {
		return filepath.Join(withoutLinks(parent), filepath.Base(file))
	}
	return file
}

// withoutCredentials keeps the host and path of a URL, and nothing of other text.
func withoutCredentials(address string) string {
	if u, err := url.Parse(address); err == nil && u.Host != "" {
		return u.Host + u.Path
	}
	return ""
}
