package dryrun

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

func TestAReportMakesNoMoreCallsForABiggerFleet(t *testing.T) {
	calls := func(members int, changes ...change) int {
		w := newWorld(members)
		for _, change := range append(changes, report) {
			change(w)
		}
		w.try(t)
		return len(w.calls)
	}
	if small, big := calls(sampleSize), calls(1000); big != small {
		t.Errorf("%d calls for 1,000 members, and %d for %d", big, small, sampleSize)
	}
	if got := calls(1000, nothing); got > len(harmlessFirst) {
		t.Errorf("a read-only role made %d calls, want one for each action", got)
	}
}

func TestARunFindsTheOneMemberThatIsDenied(t *testing.T) {
	w := newWorld(250)
	w.answers[Stop] = func(c Call) Answer {
		if slices.Contains(c.Instances, "i-137") {
			return bareDenial
		}
		return wouldSucceed
	}
	if found := w.try(t); len(found) != 1 || found[0].Address != "aws_instance.db[137]" {
		t.Errorf("found %v", found)
	}
	if launches, terminations := len(w.callsOf(Launch)), len(w.callsOf(Terminate)); launches != 250 || terminations != 4 {
		t.Errorf("%d launches and %d terminations, want one for each member, and one ahead of three for up to 100", launches, terminations)
	}
}

func TestAnEndpointThatIgnoresDryRunIsAskedNothingHarmful(t *testing.T) {
	w := newWorld(3)
	w.answer(Answer{}, harmlessFirst...)
	_, err := New(w.settings, w).Try(t.Context(), w.Request)
	if err == nil || !strings.Contains(err.Error(), "ignores DryRun") || len(w.calls) != 1 || w.calls[0].Action != Start {
		t.Errorf("error %v after %+v", err, w.calls)
	}

	w = newWorld(1)
	dataKeyed(w)
	kms(DataKey, "")(w)
	if found := w.try(t); len(found) != 1 || found[0].Name != guard.KeyNotTried || slices.Contains(w.keyCalls, Grant) {
		t.Errorf("found %v after %v", found, w.keyCalls)
	}
}

func TestTroubleWithEC2IsNoFinding(t *testing.T) {
	w := newWorld(1)
	w.ec2Err = errors.New("throttled")
	if found, err := New(w.settings, w).Try(t.Context(), w.Request); !errors.Is(err, w.ec2Err) || len(found) > 0 {
		t.Errorf("found %v, error %v", found, err)
	}
}

func TestTheLaunchTakesWhatIsOpenFromThePresentInstance(t *testing.T) {
	w := newWorld(2)
	w.disks["vol-root"] = Disk{Tags: map[string]string{"Team": "default", "Backup": "by hand"}}
	w.Members[0].Next = &guard.Object{
		Tags: map[string]string{"Team": "own", "Cost": "7"}, Launch: guard.Launch{DefaultTags: map[string]string{"Cost": "7"}},
	}
	w.Members[1].Next = &guard.Object{Templated: true}
	w.try(t)

	plain, templated := w.callsOf(Launch)[0], w.callsOf(Launch)[1]
	if plain.Next.InstanceType != "t3.small" || plain.Next.Subnet != "subnet-old" || w.Members[0].Next.Subnet != "" {
		t.Errorf("the launch has %+v, and the plan %+v", plain.Next, w.Members[0].Next)
	}
	if diff := cmp.Diff(map[string]string{"Team": "default", "Cost": "7"}, plain.Tags); diff != "" {
		t.Errorf("the tags of its disks (-want +got):\n%s", diff)
	}
	if templated.Next.InstanceType+templated.Next.Subnet != "" {
		t.Errorf("the launch overrides its template: %+v", templated.Next)
	}
}

func TestARestoreIsTriedOnceForEachVolumeThatExists(t *testing.T) {
	w := newWorld(2)
	restoring(w)
	delete(w.disks, "vol-g0")
	w.try(t)
	want := []Call{{Action: Restore, Volume: inventory.Attachment{VolumeID: "vol-f0"}, SnapshotID: "snap-f"}}
	if diff := cmp.Diff(want, w.callsOf(Restore)); diff != "" {
		t.Error(diff)
	}
}

func TestASnapshotIsTriedWithItsVolumesTags(t *testing.T) {
	w := newWorld(1)
	w.disks["vol-f0"] = Disk{Tags: map[string]string{"Cost": "7"}}
	w.try(t)
	if calls := w.callsOf(Snapshot); calls[0].Tags["Cost"] != "7" || len(calls[1].Tags) > 0 {
		t.Errorf("got %+v", calls)
	}
}
