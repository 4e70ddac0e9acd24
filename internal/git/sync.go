package git

import (
	"context"
	"errors"
	"fmt"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/plain"
)

// pushAttempts bounds how often urgent commits are replayed onto a busy branch.
const pushAttempts = 3

// sync follows checkBranch. It leaves the checkout and the remote on one commit.
func (c *checkout) sync(ctx context.Context, tf config.Terraform) error {
	if err := c.checkClean(ctx, tf); err != nil {
		return err
	}
	before := c.head
	err := c.exchange(ctx)
	for attempt := 1; errors.Is(err, errOvertaken) && attempt < pushAttempts; attempt++ {
		err = c.exchange(ctx)
	}
	if err != nil {
		return err
	}
	c.forgetOld()
	if c.head != before {
		// A submodule may now be behind, or a file no longer be ignored.
		if err := c.checkClean(ctx, tf); err != nil {
			return err
		}
	}
	return c.checkTracked(ctx)
}

// exchange moves the checkout before it pushes, so that after a lost answer
// the remote simply holds the same commits.
func (c *checkout) exchange(ctx context.Context) error {
	remote, err := c.fetch(ctx)
	if err != nil {
		return err
	}
	unpushed, err := c.unpushed(ctx, remote)
	if err != nil {
		return err
	}
	tip := remote
	for _, ch := range unpushed {
		if tip, err = c.replay(ctx, ch, tip, remote); err != nil {
			return err
		}
	}
	if err := c.moveTo(ctx, tip); err != nil || tip == remote {
		return err
	}
	return c.push(ctx, tip, remote)
}

// unpushed returns the urgent changes that the remote lacks, and refuses any other commit.
func (c *checkout) unpushed(ctx context.Context, remote string) ([]change, error) {
	commits, err := c.between(ctx, remote, c.head)
	if err != nil {
		return nil, err
	}
	var (
		changes []change
		foreign []string
	)
	for _, commit := range commits {
		if ch, ours := c.recall(commit); ours && ch.Urgent {
			changes = append(changes, ch)
		} else {
			foreign = append(foreign, commit[:12])
		}
	}
	if len(foreign) > 0 {
		edited, err := c.git.list(ctx, "log", "-z", "--format=", "--name-only", remote+".."+c.head)
		if err != nil {
			return nil, fmt.Errorf("git checkout %s: %w", c.root, err)
		}
		return nil, c.refuse(
			fmt.Sprintf("it has commits that %s/%s lacks (%s)", c.Remote, c.Branch, plain.List(foreign)),
			"push them"+c.orSetAside(edited, "keep them on a branch with "+Line(c.root, "branch", "kept-"+foreign[0])+
				" and then run "+Line(c.root, "reset", "--keep", c.Remote+"/"+c.Branch)))
	}
	return changes, nil
}

// replay makes a change again on top of onto. It goes by values, not by lines,
// so that edits next to the fleet's variables are no conflict.
func (c *checkout) replay(ctx context.Context, ch change, onto, remote string) (string, error) {
	have, err := c.valuesAt(ctx, onto, ch)
	switch {
	case err != nil:
		return "", err
	case have.Equal(ch.To):
		return onto, nil
	case !have.Equal(ch.From) && !c.pushedUnawares(ctx, remote, ch, have):
		return "", c.refuse(
			fmt.Sprintf("rotatord changed %s while it could not push, and %s/%s has since changed the same variables", ch.Path, c.Remote, c.Branch),
			"run "+Line(c.root, "pull", "--rebase")+", keep the AMIs that `rotatord status` shows, and push")
	}
	ch.From = have
	return c.commit(ctx, onto, ch, true)
}
