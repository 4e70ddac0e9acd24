package check

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/terraform"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// Terraform and OpenTofu name these only in a diagnostic's prose.
var (
	protectedResource = regexp.MustCompile(`^Resource (?:instance )?(.+) has (?:lifecycle\.)?prevent_destroy set`)
	missingVariable   = regexp.MustCompile(`input variable with the name "([^"]+)" has not been declared`)
)

// rejection explains a rehearsal that Terraform refused to plan.
func (f *facts) rejection() (found []guard.Finding) {
	if f.Rejected == nil || f.backend.RemoteExecution {
		return nil
	}
	volumeIDs := map[string]string{}
	for _, v := range f.Fleet.State.Volumes {
		volumeIDs[v.Address] = v.ID
	}
	for _, d := range f.Rejected.Diagnostics {
		finding, ok := f.protected(d, volumeIDs)
		if !ok {
			finding = f.failure(d)
		}
		found = append(found, finding)
	}
	if len(found) == 0 {
		// A rejection must refuse the rotation even if it gives no reason.
		return one(f.failure(guard.Diagnostic{Summary: "it gave no reason"}))
	}
	return found
}

// protected explains prevent_destroy on an instance or a volume.
func (f *facts) protected(d guard.Diagnostic, volumeIDs map[string]string) (guard.Finding, bool) {
	match := protectedResource.FindStringSubmatch(d.Detail)
	if match == nil {
		return guard.Finding{}, false
	}
	address := match[1]
	id, isVolume := volumeIDs[address]
	switch block := f.source.Find(address); {
	case source.WithoutKeys(address) == inventory.ParkedResource:
		return guard.Finding{
			Name: guard.PlanFailed, Address: address,
			Cause: "an unfinished surge has left this instance parked, and no plan can pass until it is gone",
			Fix:   "Finish that rotation with `rotate now`, or undo it with `rotate rollback`",
		}, true
	case isVolume && block != nil && block.Origin("availability_zone").Types[guard.InstanceType]:
		return guard.Finding{
			Name: guard.VolumeZoneFromInstance, Address: address,
			Cause: fmt.Sprintf("volume %s takes its zone from its instance, so it would be replaced along with it; only prevent_destroy keeps its data from being lost", id),
			Fix:   "Take the zone from the instance's subnet, as `rotatord adopt` does",
		}, true
	case isVolume:
		finding := guard.Finding{
			Name: guard.VolumeDestroyed, Address: address,
			Cause: fmt.Sprintf("volume %s would be destroyed; only prevent_destroy keeps its data from being lost", id),
			Fix:   "Keep prevent_destroy, and change the configuration until `terraform plan` leaves the volume as it is",
		}
		if suspects := replacing(block); len(suspects) > 0 {
			finding.Cause = fmt.Sprintf("volume %s would be replaced, as by a change of %s; only prevent_destroy keeps its data from being lost", id, strings.Join(suspects, " or "))
			finding.Fix, finding.Snippet = keepVolume(suspects)
		}
		return finding, true
	case block != nil && block.Type == guard.InstanceType:
		return preventDestroy(address), true
	}
	return guard.Finding{}, false
}

const zoneArgument = "availability_zone"

// replacesVolume lists the arguments whose change replaces a volume. The zone, which seldom changes, is last.
var replacesVolume = []string{"snapshot_id", "kms_key_id", "encrypted", "multi_attach_enabled", "outpost_arn", zoneArgument}

// replacing guesses which of them has changed, as a rejected plan does not say:
// the zone and those that follow a data source, or else all that are set.
func replacing(volume *source.Resource) []string {
	if volume == nil {
		return nil
	}
	set := slices.DeleteFunc(slices.Clone(replacesVolume), func(name string) bool { return volume.Text(name) == "" || volume.Ignores(name) })
	if fed := slices.DeleteFunc(slices.Clone(set), func(name string) bool { return name != zoneArgument && !followsData(volume, name) }); len(withoutZone(fed)) > 0 {
		return fed
	}
	return set
}

func withoutZone(arguments []string) []string {
	return slices.DeleteFunc(slices.Clone(arguments), func(name string) bool { return name == zoneArgument })
}

// keepVolume is the fix for whichever of the suspects has changed.
func keepVolume(suspects []string) (fix, snippet string) {
	switch others := withoutZone(suspects); len(others) {
	case 0:
		return guard.KeepZone, ""
	case len(suspects):
		return guard.KeepVolume, guard.Ignoring(others...)
	default:
		return guard.KeepZone + ". If there is none, have the volume ignore what matters only when it is first made", guard.Ignoring(others...)
	}
}

func (f *facts) failure(d guard.Diagnostic) guard.Finding {
	if d.Summary == terraform.FaultyRelease {
		return guard.Finding{Name: guard.TerraformVersion, Cause: d.Detail + ", and a member would stay stopped", Fix: "Use Terraform 1.10.2 or later"}
	}
	finding := guard.Finding{Name: guard.PlanFailed, Address: d.Address, File: d.File, Line: d.Line}
	if d.File != "" && !filepath.IsAbs(d.File) {
		finding.File = filepath.Join(f.settings.Terraform.Dir, d.File)
	}
	if match := missingVariable.FindStringSubmatch(d.Detail); match != nil {
		finding.Name, finding.Address = guard.UndeclaredVariable, "var."+match[1]
		finding.Cause = "the configuration uses it without declaring it, so nothing can be planned"
		finding.Fix, finding.Snippet = "Declare it in that module", fmt.Sprintf("variable %q {}", match[1])
		return finding
	}
	reason := strings.Join(strings.Fields(strings.TrimSuffix(d.Summary+": "+d.Detail, ": ")), " ")
	finding.Cause = "Terraform cannot plan the rotation: " + strings.TrimRight(reason, ".")
	finding.Fix = "Mend that, until `terraform plan` passes with -replace for " + cmp.Or(f.firstAddress(), "a member")
	return finding
}

func (f *facts) firstAddress() string {
	if len(f.members) == 0 {
		return ""
	}
	return f.members[0].Address
}
