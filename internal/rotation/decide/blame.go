package decide

import (
	"slices"

	"github.com/rotatord/rotatord/internal/journal"
)

// blamesImage reports whether a batch has failed in a way that the other members
// have not. Nothing else says anything about an image: not a failed apply, which
// a quota or a permission explains as well, and not a check that could not run.
func blamesImage(b *journal.Batch, kind Kind, problems Problems) bool {
	inside, outside := problems.Split(b)
	switch {
	case b.Sick:
		return false
	case inside.have(Crashed):
		return !outside.have(Crashed)
	case kind == HookFailed:
		return len(outside) == 0 && !inside.have(Down)
	}
	return problems.singleOutAny(b)
}

func (all Problems) singleOutAny(b *journal.Batch) bool {
	return slices.ContainsFunc(BatchKeys(b), func(key string) bool { return all.singleOut(b, key) })
}

// AboutTheBatch reports whether waiting for the cluster could not make a batch's problems go away.
func AboutTheBatch(b *journal.Batch, problems Problems) bool {
	inside, _ := problems.Split(b)
	return inside.have(Down, Crashed) || problems.singleOutAny(b)
}

// Tolerated reports whether a batch that is not healthy may end all the same.
// Where nothing is left to try, a halt would only block the commands that can help.
func Tolerated(s State, o Observed) bool {
	r, b, problems := s.Record, s.Batch(), *o.Health
	if !s.Request.IgnoreHealth && slices.ContainsFunc(Misaddressed(o.Clusters), func(key string) bool { return InBatch(b, key) }) {
		return false // a resume can still tell the cluster
	}
	backOnTarget := r.Rollback && b.Undo != "" && b.Moves[0].FromAMI == r.Target
	return s.Mending() || backOnTarget || (b.Undo != "" || s.Request.IgnoreHealth) && !AboutTheBatch(b, problems)
}
