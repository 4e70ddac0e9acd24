package rotation

import (
	"slices"

	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/slice"
)

// Misorder moves a step to just after another in the forward courses, until
// the returned function is called. It is not safe beside parallel tests.
func Misorder(step, after journal.Step) (restore func()) {
	replace, surge := replaceCourse, surgeCourse
	for _, c := range []*course{&replaceCourse, &surgeCourse} {
		if slices.Contains(c.steps, step) && slices.Contains(c.steps, after) {
			c.steps = slice.Filter(c.steps, func(s journal.Step) bool { return s != step })
			c.steps = slices.Insert(c.steps, slices.Index(c.steps, after)+1, step)
		}
	}
	return func() { replaceCourse, surgeCourse = replace, surge }
}
