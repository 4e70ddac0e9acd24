package adopt

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rotatord/rotatord/internal/config"
)

const rootDir = "/repo/live"

// repo is a checkout in memory, and the state that belongs to it.
type repo struct {
	files fstest.MapFS
	state State
}

// newRepo takes files by their path from the root module.
func newRepo(t testing.TB, state string, files map[string]string) repo {
	t.Helper()
	r := repo{fstest.MapFS{}, must(ParseState(stateJSON(state)))(t)}
	for name, text := range files {
		r.files[fsName(path.Join(rootDir, name))] = &fstest.MapFile{Data: []byte(text)}
	}
	return r
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func usualChoices() Choices {
	return Choices{Workspace: defaultWorkspace, Settings: rootDir + "/" + settingsFile, Image: config.Image{SSMParameter: "/golden"}}
}

func (r repo) source(t testing.TB) *Source {
	t.Helper()
	return must(Load(r.files, rootDir, false))(t)
}

func (r repo) decide(t testing.TB, c Choices) Proposal {
	t.Helper()
	return must(Decide(r.source(t), r.state, c))(t)
}

func (r repo) with(changes []Change) repo {
	r.files = maps.Clone(r.files)
	for _, c := range changes {
		r.files[fsName(c.absolute)] = &fstest.MapFile{Data: c.after}
	}
	return r
}

func (r repo) read(name string) string {
	if f := r.files[fsName(path.Join(rootDir, name))]; f != nil {
		return string(f.Data)
	}
	return ""
}

var addressParts = regexp.MustCompile(`^(?:(module\..*)\.)?(aws_\w+)\.([\w-]+)(?:\[(.*)\])?$`)

// stateJSON expands lines of the form `ADDRESS ID [name=value]...` into a state
// file. The names are attributes, but for alias, status, and disk=DEVICE:VOLUME:DELETE.
func stateJSON(lines string) []byte {
	var resources []string
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		fields := strings.Fields(line)
		address := addressParts.FindStringSubmatch(fields[0])
		values := map[string]string{"id": fields[1], "ami": "ami-0000000a", "availability_zone": "eu-west-1a", "subnet_id": "subnet-1",
			"arn": "arn:aws:ec2:eu-west-1:111111111111:instance/" + fields[1]}
		var disks []string
		for _, field := range fields[2:] {
			name, value, _ := strings.Cut(field, "=")
			values[name] = value
			if d := strings.Split(value, ":"); name == "disk" {
				disks = append(disks, fmt.Sprintf(`{"device_name":%q,"volume_id":%q,"delete_on_termination":%s,"volume_size":40,"volume_type":"gp3"}`, d[0], d[1], d[2]))
			}
		}
		attributes, _ := json.Marshal(values) // strings always encode
		if address[4] == "" {
			address[4] = "null"
		}
		resources = append(resources, fmt.Sprintf(
			`{"module":%q,"mode":"managed","type":%q,"name":%q,"provider":%q,"instances":[{"index_key":%s,"status":%q,"attributes":{"ebs_block_device":[%s],%s}]}`,
			address[1], address[2], address[3], `provider["registry.terraform.io/hashicorp/aws"]`+values["alias"],
			address[4], values["status"], strings.Join(disks, ","), attributes[1:]))
	}
	return []byte(`{"version":4,"resources":[` + strings.Join(resources, ",") + `]}`)
}
