package terraform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/rotatord/rotatord/internal/guard"
)

// ParsePlan reads the output of `show -json`. Unlike tfjson.Plan, it builds
// nothing of the prior state, the planned values and the configuration, which
// are most of the text.
func ParsePlan(src io.Reader) (guard.Plan, error) {
	var file planFile
	if err := file.decode(json.NewDecoder(src)); err != nil {
		return guard.Plan{}, unreadable("plan", err)
	}
	if major, _, _ := strings.Cut(file.FormatVersion, "."); major != "1" {
		return guard.Plan{}, fmt.Errorf("the Terraform plan has format version %q, and rotatord reads only 1.x", file.FormatVersion)
	}
	if file.Errored {
		return guard.Plan{}, errors.New("the Terraform plan is incomplete, as planning failed")
	}

	plan := guard.Plan{Variables: guard.Conceal(string(file.Variables))}
	for _, c := range file.Changes {
		if c.kept != nil {
			plan.Changes = append(plan.Changes, *c.kept)
		}
		if c.deferred != "" {
			plan.Deferred = append(plan.Deferred, c.deferred)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(file.Outputs)) {
		if !file.Outputs[name].Actions.NoOp() {
			plan.Outputs = append(plan.Outputs, name)
		}
	}
	return plan, nil
}

// planFile is the parts of a plan that are read.
type planFile struct {
	FormatVersion string
	Errored       bool
	Variables     json.RawMessage
	Changes       []plannedChange
	Outputs       map[string]struct {
		Actions tfjson.Actions `json:"actions"`
	}
}

// decode takes one top-level value at a time, so that the whole text, which is
// tens of megabytes for a large fleet, is never in memory.
func (f *planFile) decode(d *json.Decoder) error {
	if start, err := d.Token(); err != nil {
		return err
	} else if start != json.Delim('{') {
		return errors.New("it is not an object")
	}
	for d.More() {
		key, err := d.Token()
		if err != nil {
			return err
		}
		switch key {
		case "format_version":
			err = d.Decode(&f.FormatVersion)
		case "errored":
			err = d.Decode(&f.Errored)
		case "variables":
			err = d.Decode(&f.Variables)
		case "resource_changes":
			err = d.Decode(&f.Changes)
		case "output_changes":
			err = d.Decode(&f.Outputs)
		default:
			err = d.Decode(&skipped{})
		}
		if err != nil {
			return err
		}
	}
	_, err := d.Token() // fails if the text was cut short
	return err
}

type skipped struct{}

func (*skipped) UnmarshalJSON([]byte) error { return nil }

// plannedChange reduces each resource as it is decoded, so that the attributes
// of only one are in memory at a time.
type plannedChange struct {
	kept     *guard.Change
	deferred string // the address of a data source
}

func (p *plannedChange) UnmarshalJSON(src []byte) error {
	var r struct {
		Address  string              `json:"address"`
		Previous string              `json:"previous_address"`
		Mode     tfjson.ResourceMode `json:"mode"`
		Type     string              `json:"type"`
		Deposed  string              `json:"deposed"`
		Reason   string              `json:"action_reason"`
		Change   struct {
			Actions      tfjson.Actions      `json:"actions"`
			Before       json.RawMessage     `json:"before"`
			After        json.RawMessage     `json:"after"`
			Unknown      json.RawMessage     `json:"after_unknown"`
			ReplacePaths [][]json.RawMessage `json:"replace_paths"`
			Importing    json.RawMessage     `json:"importing"`
		} `json:"change"`
	}
	if err := json.Unmarshal(src, &r); err != nil {
		return err
	}
	if r.Mode != tfjson.ManagedResourceMode {
		if r.Change.Actions.Read() {
			p.deferred = r.Address
		}
		return nil
	}
	action, err := actionOf(r.Change.Actions)
	if err != nil {
		return fmt.Errorf("%s: %w", r.Address, err)
	}
	c := guard.Change{
		Address: r.Address, Type: r.Type, Action: action,
		Triggered:   r.Reason == "replace_by_triggers",
		CreateFirst: r.Change.Actions.CreateBeforeDestroy(),
		Deposed:     r.Deposed != "",
		Importing:   !isNull(r.Change.Importing),
	}
	if r.Previous != r.Address {
		c.MovedFrom = r.Previous
	}
	if action == guard.NoOp && c.MovedFrom == "" && !c.Importing {
		return nil
	}

	c.Mentions = mentionedVolumes(r.Change.After)
	for _, path := range r.Change.ReplacePaths {
		var name string
		if len(path) > 0 && json.Unmarshal(path[0], &name) == nil && !slices.Contains(c.ForcedBy, name) {
			c.ForcedBy = append(c.ForcedBy, name)
		}
	}
	slices.Sort(c.ForcedBy)
	if action != guard.Delete && action != guard.Forget {
		if c.Attrs, c.Unknown, err = changedAttributes(r.Change.Before, r.Change.After, r.Change.Unknown); err != nil {
			return err
		}
	}
	if isKnownType(r.Type) || guard.IsRegistration(r.Type) {
		if c.Before, err = parseObject(r.Change.Before); err != nil {
			return err
		}
		if c.After, err = parseObject(r.Change.After); err != nil {
			return err
		}
	}
	if guard.IsNetworking(r.Type) {
		if c.Before, err = parseNetworking(r.Change.Before); err != nil {
			return err
		}
	}
	if r.Type == guard.InstanceType && c.Creates() {
		if c.After.Launch, err = parseLaunch(r.Change.After, r.Change.Unknown); err != nil {
			return err
		}
	}
	p.kept = &c
	return nil
}

// volumeID matches an id without its dash too, as in the name of an NVMe device.
var volumeID = regexp.MustCompile(`vol-?([0-9a-f]{8,17})`)

func mentionedVolumes(values json.RawMessage) (ids []string) {
	for _, match := range volumeID.FindAllSubmatch(values, -1) {
		ids = append(ids, "vol-"+string(match[1]))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func actionOf(a tfjson.Actions) (guard.Action, error) {
	switch {
	case a.NoOp():
		return guard.NoOp, nil
	case a.Create():
		return guard.Create, nil
	case a.Update():
		return guard.Update, nil
	case a.Replace():
		return guard.Replace, nil
	case a.Delete():
		return guard.Delete, nil
	case slices.Contains(a, tfjson.ActionForget):
		// Also beside a create: that is no replacement, as the old object lives on.
		return guard.Forget, nil
	}
	return "", fmt.Errorf("rotatord does not know the actions %q, so it cannot judge them", a)
}

// changedAttributes compares text, since Terraform writes equal values alike.
func changedAttributes(beforeJSON, afterJSON, unknownJSON json.RawMessage) (changed, unknown []string, err error) {
	var objects [3]map[string]json.RawMessage
	for i, src := range []json.RawMessage{beforeJSON, afterJSON, unknownJSON} {
		if bytes.HasPrefix(src, []byte("{")) {
			if err := json.Unmarshal(src, &objects[i]); err != nil {
				return nil, nil, err
			}
		}
	}
	before, after, marks := objects[0], objects[1], objects[2]

	var names []string
	for _, object := range objects {
		names = slices.AppendSeq(names, maps.Keys(object))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch {
		case marksUnknown(marks[name]):
			changed, unknown = append(changed, name), append(unknown, name)
		case isNull(before[name]) && isNull(after[name]):
		case !bytes.Equal(before[name], after[name]):
			changed = append(changed, name)
		}
	}
	return changed, unknown, nil
}

// marksUnknown reports whether a part of after_unknown holds a true at any
// depth. Its only strings are keys, and outside those only true has a "t".
func marksUnknown(marks []byte) bool {
	inKey := false
	for i := 0; i < len(marks); i++ {
		switch c := marks[i]; {
		case c == '\\':
			i++
		case c == '"':
			inKey = !inKey
		case c == 't' && !inKey:
			return true
		}
	}
	return false
}
