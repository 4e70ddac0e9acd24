package standin

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The recordings are what Terraform 1.15.5 with provider 6.46.0 printed for the
// bare example with one member: `state pull`, and `show -json` for a plan that
// keeps it and for one that changes its AMI. Only four ids were then rewritten:
// those below, OldAMI and NewAMI.
var (
	//go:embed recorded/state.json
	recordedState []byte
	//go:embed recorded/keep.json
	recordedKeep []byte
	//go:embed recorded/replace.json
	recordedReplace []byte
)

const (
	recordedKey      = "recorded"
	recordedInstance = "i-0cccccccccccccccc"
	recordedVolume   = "vol-0dddddddddddddddd"
)

// entries is a list in a recording. Those that mention the member are repeated for each member of a fleet.
type entries []json.RawMessage

type stateFile struct {
	Version   int             `json:"version"`
	Serial    int             `json:"serial"`
	Lineage   string          `json:"lineage"`
	Resources []stateResource `json:"resources"`
}

type stateResource struct {
	Mode      string  `json:"mode"`
	Type      string  `json:"type"`
	Name      string  `json:"name"`
	Provider  string  `json:"provider"`
	Instances entries `json:"instances"`
}

type values struct {
	Root struct {
		Resources entries `json:"resources"`
	} `json:"root_module"`
}

type planFile struct {
	Planned values  `json:"planned_values"`
	Drift   entries `json:"resource_drift"`
	Changes entries `json:"resource_changes"`
	Prior   struct {
		Values values `json:"values"`
	} `json:"prior_state"`
	Configuration json.RawMessage `json:"configuration"`
}

type recordings struct {
	pulled        stateFile
	keep, replace planFile
}

func readRecordings() (r recordings, err error) {
	err = errors.Join(json.Unmarshal(recordedState, &r.pulled), json.Unmarshal(recordedKeep, &r.keep), json.Unmarshal(recordedReplace, &r.replace))
	return r, err
}

func isMembers(entry json.RawMessage) bool { return bytes.Contains(entry, []byte(recordedKey)) }

// shared returns the entries that a fleet has once, such as its network.
func (es entries) shared() entries { return slices.DeleteFunc(slices.Clone(es), isMembers) }

// of returns the recorded member's entries as those of another, which is headed for an AMI.
func (es entries) of(m *member, ami string) (own entries) {
	ids := strings.NewReplacer(recordedKey, m.Key, recordedInstance, m.Instance, recordedVolume, m.Volume, OldAMI, m.AMI, NewAMI, ami)
	for _, entry := range es {
		if isMembers(entry) {
			own = append(own, json.RawMessage(ids.Replace(string(entry))))
		}
	}
	return own
}

func (r recordings) state(f *fleet) ([]byte, error) {
	state := r.pulled
	state.Serial, state.Resources = f.serial, slices.Clone(state.Resources)
	for i, resource := range state.Resources {
		all := resource.Instances.shared()
		for _, m := range f.members {
			all = append(all, resource.Instances.of(m, m.AMI)...)
		}
		state.Resources[i].Instances = all
	}
	return json.MarshalIndent(state, "", "  ")
}

// plan joins text, where json.Marshal would take seconds to check it all again.
func (r recordings) plan(f *fleet, planned moves) []byte {
	list := func(part func(planFile) entries) []byte {
		var all [][]byte
		add := func(es entries) {
			for _, entry := range es {
				all = append(all, entry)
			}
		}
		add(part(r.keep).shared())
		for _, m := range f.members {
			recording := r.keep
			if planned[m.Key] != "" {
				recording = r.replace
			}
			add(part(recording).of(m, cmp.Or(planned[m.Key], m.AMI)))
		}
		return bytes.Join(all, []byte(","))
	}
	return fmt.Appendf(nil, `{"format_version":"1.2","planned_values":{"root_module":{"resources":[%s]}},`+
		`"resource_drift":[%s],"resource_changes":[%s],"prior_state":{"values":{"root_module":{"resources":[%s]}}},`+
		`"configuration":%s,"complete":true,"errored":false}`,
		list(func(p planFile) entries { return p.Planned.Root.Resources }),
		list(func(p planFile) entries { return p.Drift }),
		list(func(p planFile) entries { return p.Changes }),
		list(func(p planFile) entries { return p.Prior.Values.Root.Resources }),
		r.keep.Configuration)
}
