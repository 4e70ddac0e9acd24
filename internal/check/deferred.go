package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// A data source that is read only during the apply makes all that it feeds
// unknown. These findings then describe the effect, and their fixes miss the cause.
var ofUnknowns = []string{guard.VolumeZoneFromInstance, guard.VolumeDestroyed, guard.StagingChangesPlan, guard.PendingTouchesFleet, guard.OtherInstanceChanged}

// blameDeferred names the data source behind such a finding, if there is one.
func (f *facts) blameDeferred(found []guard.Finding) []guard.Finding {
	changes := guard.NewSet(f.Whole.Changes)
	deferred := map[string]bool{}
	for _, address := range slices.Concat(f.Whole.Deferred, cmp.Or(f.Plain, &guard.Plan{}).Deferred) {
		deferred[source.WithoutKeys(address)] = true
	}
	for i, g := range found {
		block := f.source.Find(g.Address)
		if block == nil || !slices.Contains(ofUnknowns, g.Name) {
			continue
		}
		c := changes[g.Address]
		arguments := slices.DeleteFunc(slices.Clone(c.ForcedBy), func(name string) bool { return !slices.Contains(c.Unknown, name) })
		if f.Rejected != nil && block.Type == guard.VolumeType && !followsData(block, "snapshot_id") {
			arguments = slices.DeleteFunc(slices.Clone(replacesVolume), block.Ignores)
		}
		for _, argument := range arguments {
			origin := block.Origin(argument)
			// A rejected plan does not say what it put off, so a depends_on is all there is to go by.
			n := slices.IndexFunc(origin.Data, func(data *source.Resource) bool {
				return deferred[dataAddress(data)] || f.Rejected != nil && data.Waits() != nil
			})
			if n >= 0 && !origin.Types[guard.InstanceType] {
				found[i] = deferredData(g.Address, block, argument, origin.Data[n])
				break
			}
		}
	}
	return found
}

func deferredData(address string, block *source.Resource, argument string, data *source.Resource) guard.Finding {
	finding := guard.Finding{
		Name: guard.DeferredDataSource, Address: address,
		Fix: "Do not apply that. Have it ignore the argument, which matters only when it is first made", Snippet: guard.Ignoring(argument),
	}
	why := "it refers to something that changes"
	if waits := data.Waits(); waits != nil {
		why = "of its depends_on"
		if waits != &data.Block {
			why = "of the depends_on of " + strings.TrimSuffix(callOf(data.Module, waits).Address(), ".")
		}
		finding.File, finding.Line = waits.Where("depends_on")
		finding.Fix, finding.Snippet = "Do not apply that. Remove this depends_on; what has to wait can take a value of the other resource as an input", ""
	}
	finding.Cause = fmt.Sprintf("its %s comes from %s, which Terraform reads only during the apply because %s. So it would be replaced", argument, dataAddress(data), why)
	if block.Type == guard.VolumeType {
		finding.Cause += ", and its data lost"
	}
	return finding
}

// callOf returns the module, m or one around it, that a block calls.
func callOf(m *source.Module, call *source.Block) *source.Module {
	for &m.Call.Block != call {
		m = m.Call.Module
	}
	return m
}

func dataAddress(data *source.Resource) string {
	return data.Module.Address() + "data." + data.Type + "." + data.Name
}

func followsData(block *source.Resource, argument string) bool {
	return !block.Ignores(argument) && len(block.Origin(argument).Data) > 0
}
