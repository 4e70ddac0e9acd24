package check

import (
	"encoding/base64"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/script"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// swap is a volume of a restore, and the code around it. Its rules pass
// what they cannot trace, since the guard sees the real plan before the stop.
type swap struct {
	journal.Swap
	member     *member
	attachment string
	copied     bool // the original was itself made from a snapshot
	source     *source.Module
	values     *source.Values
}

// fixedVolumes finds code that would not follow a restore's volumes.
func fixedVolumes(f *facts) (found []guard.Finding) {
	for _, m := range f.members {
		for _, a := range m.Attachments {
			i := slices.IndexFunc(f.Swaps, func(s journal.Swap) bool { return s.Original == a.VolumeID })
			if i < 0 {
				continue
			}
			v := f.volumes[a.VolumeID]
			s := swap{Swap: f.Swaps[i], member: m, attachment: a.Address, copied: v != nil && v.Copied, source: f.source, values: f.values}
			if s.Address == "" {
				found = append(found, s.unmanaged())
			} else {
				found = slices.Concat(found, s.fixedAttachment(), s.fixedSnapshot(), s.namedByMember())
			}
		}
	}
	return found
}

// importBlockers finds what could fail `terraform import` once a volume has left the state. Unlike
// a plan, it takes a resource that is yet to be created for unknown, and such an instance for missing.
func importBlockers(f *facts) (found []guard.Finding) {
	if len(f.Swaps) == 0 || f.Plain == nil {
		return nil
	}
	repeats, values := f.source.Evaluated()
	attached := slice.Set(slice.Map(f.Fleet.State.Attachments, func(a inventory.Attachment) string { return a.Address }))
	for _, c := range f.Plain.Changes {
		_, recorded := f.Fleet.State.At(c.Address) // as a terminated member is
		if c.Action == guard.Create && !recorded && !attached[c.Address] && (repeats[c.Type] || values[c.Type] && strings.Contains(c.Address, "[")) {
			found = append(found, guard.Finding{
				Name: guard.PendingNotSeparable, Address: c.Address,
				Cause: "it has yet to be created, and `terraform import`, which a restore needs, can fail on a count, a for_each, a local or an output that refers to it",
				Fix:   "Revert that change first",
			})
		}
	}
	return found
}

func (s swap) finding(address, argument, cause, fix, snippet string) guard.Finding {
	finding := guard.Finding{
		Name: guard.VolumeFixed, Address: address, Cause: cause,
		Fix: "Restore it without rotatord, as the runbook shows, or " + fix, Snippet: snippet,
	}
	if block := s.source.Find(address); block != nil {
		finding.File, finding.Line = editable(block).Where(argument)
	}
	return finding
}

func (s swap) unmanaged() guard.Finding {
	address := guard.VolumeType + "." + s.member.label(path.Base(s.Device))
	return s.finding(s.attachment, "volume_id",
		fmt.Sprintf("no aws_ebs_volume in this state manages volume %s, so Terraform would attach it again in place of the restored one", s.Original),
		"declare the volume in this state and in no other, and take this member's volume_id from it. Apply that only if the plan imports and changes nothing",
		fmt.Sprintf("import {\n  to = %s\n  id = %q\n}", address, s.Original))
}

func (s swap) fixedAttachment() []guard.Finding {
	at := s.values.At(s.attachment)
	if at == nil {
		return nil
	}
	var from string
	switch origin := s.source.Find(s.attachment).Origin("volume_id"); {
	case at.Text("volume_id") == s.Original:
		from = "is written out as " + s.Original
	case len(origin.Data) > 0 && !origin.Types[guard.VolumeType] && !origin.Partial:
		from = "comes from " + dataAddress(origin.Data[0])
	default:
		return nil
	}
	var snippet string
	if id := idFrom(s.attachment, s.Address); id != "" {
		snippet = "volume_id = " + id
	}
	return one(s.finding(s.attachment, "volume_id",
		fmt.Sprintf("its volume_id %s, so it would not follow %s to the restored volume", from, s.Address),
		"take the id from that resource, so that the plan shows no change", snippet))
}

func (s swap) fixedSnapshot() []guard.Finding {
	block, at := s.source.Find(s.Address), s.values.At(s.Address)
	if at == nil || block.Ignores("snapshot_id") {
		return nil
	}
	// A module passes null for an input that is left out, and that may read as unknown here.
	id := at.Text("snapshot_id")
	if id == "" || id == s.Snapshot || strings.Contains(id, script.Hole) && (!s.copied || !givesSnapshot(block.Origin("snapshot_id"))) {
		return nil
	}
	fix, snippet := "have the volume ignore the argument, which matters only when a volume is first made", guard.Ignoring("snapshot_id")
	if registryCall(block) != nil {
		fix, snippet = "take snapshot_id out of the module call and give the volume's present size there, which changes no volume", ""
	}
	return one(s.finding(s.Address, "snapshot_id",
		"it sets snapshot_id, so Terraform would replace a volume that is restored from another snapshot, and lose its data", fix, snippet))
}

func givesSnapshot(origin source.Origin) bool {
	gives := func(kind string) bool { return strings.HasPrefix(kind, "aws_ebs_snapshot") || kind == "aws_ami" }
	for kind := range origin.Types {
		if gives(kind) {
			return true
		}
	}
	return slices.ContainsFunc(origin.Data, func(data *source.Resource) bool { return gives(data.Type) })
}

// namedByMember relies on a reference to a resource being a hole in a text, so that an id in one was written out.
func (s swap) namedByMember() (found []guard.Finding) {
	at := s.values.At(s.member.Address)
	if at == nil {
		return nil
	}
	for _, argument := range []string{"user_data", "user_data_base64", "tags"} {
		text := at.Text(argument)
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			text = string(decoded)
		}
		if strings.Contains(text, s.Original) {
			found = append(found, s.finding(s.member.Address, argument,
				fmt.Sprintf("the id %s is written out in its %s, so its new instance would look for that volume and not for the restored one", s.Original, argument),
				fmt.Sprintf("take the id from %s, so that the plan shows no change", s.Address), idFrom(s.member.Address, s.Address)))
		}
	}
	return found
}

// idFrom is how the block of one address refers to the id at another. It is
// empty unless that would be right for every instance of the block.
func idFrom(user, address string) string {
	userModule, _, userKey := splitAddress(user)
	module, resource, key := splitAddress(address)
	switch {
	case module != userModule:
		return ""
	case userKey == "":
		return resource + key + ".id"
	case userKey != key:
		return ""
	case strings.HasPrefix(key, `["`):
		return resource + "[each.key].id"
	}
	return resource + "[count.index].id"
}

var addressParts = regexp.MustCompile(`(?s)^((?:module\.[^.\[]+(?:\[(?:\d+|"(?:[^"\\]|\\.)*")\])?\.)*)([^\[]*)(.*)$`)

func splitAddress(address string) (module, resource, key string) {
	parts := addressParts.FindStringSubmatch(address)
	return parts[1], parts[2], parts[3]
}
