package control

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

// Consent is what a person agreed to. An image can be published, a member
// added, or the code changed between the question and the run.
type Consent struct {
	Purpose journal.Purpose `json:"purpose,omitempty"`
	Target  string          `json:"target"`
	// Moves holds the AMI that each member goes to.
	Moves map[string]string `json:"moves"`
	// Out lists the members that they knew to be out of service.
	Out []string `json:"out,omitempty"`
	// Set names the snapshots of a restore.
	Set string `json:"rotation,omitempty"`
	// Arguments holds what they saw to have changed in each member's code.
	Arguments map[string][]string `json:"arguments,omitempty"`
	// Mend says that they were told that no member which serves is stopped. It
	// comes only with a Purpose, where the AMIs in Moves cannot tell.
	Mend bool `json:"mend,omitempty"`
}

// ConsentTo returns the consent of someone who said yes to a preview.
func ConsentTo(p rotation.Preview) *Consent {
	c := &Consent{
		Purpose: p.Purpose, Target: p.Target.ID, Mend: p.Mend && p.Purpose != journal.ToImage,
		Moves: map[string]string{}, Arguments: map[string][]string{},
	}
	for _, m := range slices.Concat(p.Batches...) {
		c.Moves[m.Key] = m.ToAMI
	}
	for _, m := range p.Out {
		c.Out = append(c.Out, m.Key)
	}
	for _, m := range p.Outdated {
		c.Arguments[m.Key] = m.Arguments
	}
	if p.Restore != nil {
		c.Set = p.Restore.Set
	}
	return c
}

// Excess says how a preview goes beyond the consent, or returns "".
func (c *Consent) Excess(p rotation.Preview) string {
	const unconfirmed = ", which you did not confirm"
	switch {
	case p.Purpose != c.Purpose:
		const image = "move to an image"
		return fmt.Sprintf("the run would now %s, and you confirmed that it would %s", cmp.Or(p.Purpose, image), cmp.Or(c.Purpose, image))
	case p.Target.ID != c.Target:
		return "the target is now " + p.Target.ID + ", and you confirmed " + c.Target
	case p.Restore != nil && p.Restore.Set != c.Set:
		return "the snapshots would now be those of " + p.Restore.Set + ", and you confirmed " + c.Set
	case c.Mend && !p.Mend && len(p.Batches) > 0:
		return "the run would now do more than bring members back" + unconfirmed
	}
	for _, m := range slices.Concat(p.Batches...) {
		switch ami, seen := c.Moves[m.Key]; {
		case seen && ami == m.ToAMI:
		case p.Purpose == journal.ToImage:
			return "member " + m.Key + " would now move to " + m.ToAMI + unconfirmed
		default:
			return "member " + m.Key + " would now get a new instance on " + m.ToAMI + unconfirmed
		}
	}
	for _, m := range p.Outdated {
		for _, argument := range m.Arguments {
			if !slices.Contains(c.Arguments[m.Key], argument) {
				return "the code now changes " + argument + " of member " + m.Key + unconfirmed
			}
		}
	}
	for _, m := range p.Out {
		if !slices.Contains(c.Out, m.Key) {
			return "member " + m.Key + " is now out of service too" + unconfirmed
		}
	}
	return ""
}
