package guard

import "slices"

// Set is some changes, by address. Plan JSON cannot tell a dependent from
// drift, so the guard tells them apart by which plans they show in.
type Set map[string]Change

// NewSet indexes changes. It leaves out deposed objects, which share an address
// with the current one.
func NewSet(changes []Change) Set {
	set := make(Set, len(changes))
	for _, c := range changes {
		if !c.Deposed {
			set[c.Address] = c
		}
	}
	return set
}

// Has reports whether the set holds the very same change.
func (s Set) Has(c Change) bool {
	was, ok := s[c.Address]
	return ok && was.Action == c.Action && slices.Equal(was.Attrs, c.Attrs) && slices.Equal(was.Unknown, c.Unknown)
}

// Foresaw reports whether c is all or part of a change in the set. Part of a
// replacement is left when an apply is cut short, and a resource that a drain
// has removed comes back as a create.
func (s Set) Foresaw(c Change) bool {
	was, ok := s[c.Address]
	switch {
	case !ok:
		return false
	case c.Action == Create || c.Action == Delete:
		return was.Action == Replace || was.Action == c.Action
	case c.Action != was.Action && was.Action != Replace:
		return false
	}
	return len(unforeseen(was, c)) == 0
}

// unforeseen returns the attributes that change in c and did not in was.
func unforeseen(was, c Change) []string {
	return slices.DeleteFunc(slices.Clone(c.Attrs), func(name string) bool { return slices.Contains(was.Attrs, name) })
}

// Added returns the changes of a plan that the set does not have.
func (s Set) Added(plan Plan) []Change {
	return slices.DeleteFunc(slices.Clone(plan.Changes), func(c Change) bool { return c.Deposed || s.Has(c) })
}

// Addresses returns the addresses of some changes, each once.
func Addresses(changes []Change) []string {
	addresses := make([]string, len(changes))
	for i, c := range changes {
		addresses[i] = c.Address
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
