package terraform

import (
	"fmt"

	"github.com/rotatord/rotatord/internal/guard"
)

// targetedWarning follows every apply with -target. The proof of convergence answers it.
const targetedWarning = "Applied changes may be incomplete"

// OnWarning names a function that hears the warnings of each apply, whether or not it succeeds.
func (r *Runner) OnWarning(hear func(text string)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onWarning = hear
}

// warn passes on what is new, and tells a warning about many resources once.
func (r *Runner) warn(warnings []guard.Diagnostic) {
	var order []string
	addresses := map[string][]string{}
	r.mu.Lock()
	for _, w := range warnings {
		text := fmt.Sprintf("%.1000s", oneLine(w.Summary, w.Detail))
		if w.Summary == targetedWarning || r.warned[w.Address+text] {
			continue
		}
		r.warned[w.Address+text] = true
		if addresses[text] == nil {
			order = append(order, text)
		}
		addresses[text] = append(addresses[text], w.Address)
	}
	hear := r.onWarning
	r.mu.Unlock()
	if hear == nil {
		return
	}
	for _, text := range order {
		about := addresses[text][0]
		if more := len(addresses[text]) - 1; more > 0 && about != "" {
			about += fmt.Sprintf(" and %d more", more)
		}
		hear(oneLine("terraform apply", about, text))
	}
}
