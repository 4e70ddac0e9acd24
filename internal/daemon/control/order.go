package control

import (
	"fmt"
	"slices"

	"github.com/rotatord/rotatord/internal/rotation"
)

// Order is a person's request for a run.
type Order struct {
	Verb         rotation.Verb `json:"verb"`
	AMI          string        `json:"ami,omitempty"`
	Batches      *int          `json:"batches,omitempty"`
	Members      []string      `json:"members,omitempty"`
	Set          string        `json:"rotation,omitempty"`
	Anytime      bool          `json:"anytime,omitempty"`
	IgnoreHealth bool          `json:"ignore_health,omitempty"`
	// Consent, if set, has the run refused should it go beyond what the person saw.
	Consent *Consent `json:"consent,omitempty"`
}

// OrderOf returns the part of a request that can be sent to a daemon.
func OrderOf(req rotation.Request) Order {
	return Order{Verb: req.Verb, AMI: req.AMI, Batches: req.Batches, Members: req.Members, Set: req.Set, Anytime: req.Anytime, IgnoreHealth: req.IgnoreHealth}
}

// Request returns the order as the engine takes it, without its consent.
func (o Order) Request(by string) rotation.Request {
	return rotation.Request{Verb: o.Verb, AMI: o.AMI, Batches: o.Batches, Members: o.Members, Set: o.Set, Anytime: o.Anytime, IgnoreHealth: o.IgnoreHealth, By: by}
}

// personsVerbs leaves out Tick and Continue, which are the daemon's own.
var personsVerbs = []rotation.Verb{rotation.Now, rotation.Replace, rotation.Restore, rotation.Resume, rotation.Rollback, rotation.Cancel}

// fault says why the order cannot be carried out as it stands, or returns "".
func (o Order) fault() string {
	replaces, restores := o.Verb == rotation.Replace, o.Verb == rotation.Restore
	switch {
	case !slices.Contains(personsVerbs, o.Verb):
		return fmt.Sprintf("verb %q is not one of %v", o.Verb, personsVerbs)
	case o.IgnoreHealth && o.Verb != rotation.Rollback && !replaces && !restores:
		return "ignore_health goes only with rollback, replace and restore"
	case o.Set != "" && !restores:
		return "rotation goes only with restore"
	case o.AMI != "" && (replaces || restores):
		return fmt.Sprintf("ami does not go with %s, which keeps the AMI that a member runs", o.Verb)
	case restores && len(o.Members) != 1:
		return "restore needs exactly one key in members"
	case restores && (o.Batches != nil || o.Anytime):
		return "batches and anytime do not go with restore, which is one batch and waits for no window"
	case replaces && o.Batches != nil && *o.Batches < 1:
		return "batches must be 1 or more for replace"
	case o.Batches != nil && *o.Batches < 0:
		return "batches must be 0 or more"
	}
	return ""
}
