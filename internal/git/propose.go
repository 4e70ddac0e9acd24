package git

import (
	"context"
	"fmt"
	"regexp"

	"github.com/rotatord/rotatord/internal/tfvars"
)

// Propose pushes a branch with one commit on top of the remote's head, and
// returns its name. A branch that already offers the edit is left as it is,
// with whatever reviewers have added. The checkout does not change.
func (r *Repo) Propose(ctx context.Context, edit tfvars.Edit) (string, error) {
	c, err := r.open(ctx)
	if err != nil {
		return "", err
	}
	defer c.close()
	base, err := c.fetch(ctx)
	if err != nil {
		return "", err
	}
	ch := r.change(c, edit)
	ch.Urgent = false
	if have, err := c.valuesAt(ctx, base, ch); err != nil {
		return "", err
	} else if !have.Equal(edit.From) {
		return "", c.moved()
	}

	stem := "rotatord/" + refSafe(r.fleet) + "/" + refSafe(edit.To.New)
	for n := 1; ; n++ {
		branch := stem
		if n > 1 {
			branch = fmt.Sprintf("%s-%d", stem, n)
		}
		tip, err := c.fetchBranch(ctx, branch)
		switch {
		case err != nil:
			return "", err
		case tip == "":
			return branch, c.offer(ctx, branch, base, ch)
		case c.offers(ctx, tip, base, ch):
			return branch, nil
		}
	}
}

func (c *checkout) offer(ctx context.Context, branch, base string, ch change) error {
	commit, err := c.commit(ctx, base, ch, true)
	if err != nil {
		return err
	}
	failure := c.send(ctx, commit, branch)
	if failure == nil {
		return nil
	}
	// The answer may have been lost, or another host have offered the same.
	if tip, err := c.fetchBranch(ctx, branch); err == nil && tip != "" && c.offers(ctx, tip, base, ch) {
		return nil
	}
	return failure
}

// offers reports whether a branch holds the change and still awaits its merge.
// One that was merged, even by a squash, and then reverted needs a successor.
func (c *checkout) offers(ctx context.Context, tip, base string, ch change) bool {
	holds := func(commit string) bool {
		have, err := c.valuesAt(ctx, commit, ch)
		return err == nil && have.Equal(ch.To)
	}
	if !holds(tip) || c.contains(ctx, base, tip) {
		return false
	}
	since, _ := c.between(ctx, tip, base, literal(ch.Path)) // unknown counts as not merged
	for _, commit := range since {
		if holds(commit) {
			return false
		}
	}
	return true
}

// fetchBranch returns the head of a remote branch, or nothing if there is none.
func (c *checkout) fetchBranch(ctx context.Context, branch string) (string, error) {
	tip, err := c.remoteHead(ctx, branch)
	if tip == "" {
		return "", err
	}
	return tip, c.fetchRef(ctx, "refs/heads/"+branch)
}

var unsafeInRef = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func refSafe(name string) string { return unsafeInRef.ReplaceAllString(name, "-") }
