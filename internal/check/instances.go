package check

import (
	"fmt"

	"github.com/rotatord/rotatord/internal/guard"
)

// protection names what would stop a replacement half way. A flag that only the
// new instance would have counts too, as it would stop the rollback.
func (f *facts) protection(m *member) (found []guard.Finding) {
	const lift = "rotatord never lifts a protection: if the member may be replaced, turn it off"
	if m.noTerminate || m.next.NoTerminate {
		found = append(found, guard.Finding{
			Name: guard.TerminationProtection, Address: m.Address,
			Cause: "it is protected from termination, so its replacement would fail after it is stopped and its volumes are detached",
			Fix:   lift, Snippet: "disable_api_termination = false",
		})
	}
	if m.noStop || m.next.NoStop {
		found = append(found, guard.Finding{
			Name: guard.StopProtection, Address: m.Address,
			Cause: "it is protected from being stopped, so its batch would fail after it is drained",
			Fix:   lift, Snippet: "disable_api_stop = false",
		})
	}
	if m.block != nil && m.block.PreventsDestroy() {
		found = append(found, preventDestroy(m.Address))
	}
	return found
}

func preventDestroy(address string) guard.Finding {
	return guard.Finding{
		Name: guard.PreventDestroy, Address: address,
		Cause: "it has prevent_destroy, and a rotation has to replace it",
		Fix:   "Remove prevent_destroy from it, and keep that on the volumes, where the data is",
	}
}

func (f *facts) addressClash(m *member) []guard.Finding {
	if !m.createFirst || m.fixedAddress() == "" {
		return nil
	}
	return one(guard.Finding{
		Name: guard.CreateBeforeDestroy, Address: m.Address,
		Cause: fmt.Sprintf("create_before_destroy would launch its new instance while the old one still holds %s, so the launch would fail", m.fixedAddress()),
		Fix:   "Remove create_before_destroy from it, and from every resource that depends on it, since it is inherited from those",
	})
}

// foreignControl finds members that AWS itself starts and ends.
func (f *facts) foreignControl(m *member) (found []guard.Finding) {
	if m.Instance.Spot {
		found = append(found, guard.Finding{
			Name: guard.SpotMember, Address: m.Address,
			Cause: "it is a Spot instance, whose request can launch a twin that no state knows",
			Fix:   "Spot members are not supported: list it in rollout.skip",
		})
	}
	if group := m.Instance.Tags["aws:autoscaling:groupName"]; group != "" {
		found = append(found, guard.Finding{
			Name: guard.AutoScalingMember, Address: m.Address,
			Cause: fmt.Sprintf("it belongs to the Auto Scaling group %s, which would launch a twin as soon as it stops", group),
			Fix:   "Such members are not supported: detach it from the group, or use the group's instance refresh",
		})
	}
	return found
}
