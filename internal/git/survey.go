package git

import (
	"context"
	"fmt"
)

// BehindError means that the remote's branch has commits that the checkout lacks.
type BehindError struct{ Checkout, Remote, Branch string }

func (e *BehindError) Error() string {
	return fmt.Sprintf("git checkout %s is behind %s/%s", e.Checkout, e.Remote, e.Branch)
}

// Survey returns nil if a Sync would leave the files as they are. Otherwise it
// gives a *BehindError, or the error that Sync would. It fetches nothing and
// moves nothing, so it is safe while a run of another process reads the files.
func (r *Repo) Survey(ctx context.Context) error {
	c, err := r.open(ctx)
	if err != nil {
		return err
	}
	if err = c.checkBranch(ctx); err == nil {
		err = c.checkClean(ctx, r.terraform)
	}
	// A slow remote must not keep the turn from a run that has a member down.
	c.close()
	if err != nil {
		return err
	}

	c.limits.remote = c.limits.urgent
	switch tip, err := c.remoteHead(ctx, c.Branch); {
	case err != nil:
		return err
	case tip == "":
		return &RemoteError{Remote: c.Remote, Branch: c.Branch, Err: errNoBranch}
	case !c.contains(ctx, c.head, tip):
		return &BehindError{Checkout: c.root, Remote: c.Remote, Branch: c.Branch}
	default:
		_, err := c.unpushed(ctx, tip)
		return err
	}
}
