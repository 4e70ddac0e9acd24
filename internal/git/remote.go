package git

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// errOvertaken means that somebody else pushed first.
var errOvertaken = errors.New("somebody else pushed first")

var errNoBranch = errors.New("there is no such branch")

// remoteHead asks for the head of a branch, which is empty if there is none, and fetches nothing.
func (c *checkout) remoteHead(ctx context.Context, branch string) (string, error) {
	ref := "refs/heads/" + branch
	out, err := c.call(ctx, "ls-remote", "--heads", "--", c.Remote, ref)
	for line := range strings.Lines(out) {
		if tip, name, _ := strings.Cut(strings.TrimSpace(line), "\t"); name == ref {
			return tip, nil
		}
	}
	return "", err
}

// fetch returns the head of the fleet's branch at the remote.
func (c *checkout) fetch(ctx context.Context) (string, error) {
	if err := c.fetchRef(ctx, "+"+c.branchRef()+":"+c.trackingRef()); err != nil {
		return "", err
	}
	return c.git.run(ctx, "rev-parse", "--verify", c.trackingRef())
}

func (c *checkout) fetchRef(ctx context.Context, refspec string) error {
	_, err := c.call(ctx, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", c.Remote, refspec)
	return err
}

// send pushes a commit, never by force.
func (c *checkout) send(ctx context.Context, commit, branch string) error {
	_, err := c.call(ctx, "push", "--quiet", "--no-follow-tags", "--recurse-submodules=no", "--", c.Remote, commit+":refs/heads/"+branch)
	if failure, ok := errors.AsType[*RemoteError](err); ok {
		failure.Branch = branch
	}
	return err
}

// push publishes a commit on the fleet's branch, which was last seen at base.
// A failure is judged by what the remote then holds, not by git's wording.
func (c *checkout) push(ctx context.Context, commit, base string) error {
	failure := c.send(ctx, commit, c.Branch)
	if failure == nil {
		return nil
	}
	switch remote, err := c.fetch(ctx); {
	case err != nil || remote == base:
		return failure
	case c.contains(ctx, remote, commit):
		return nil
	}
	return &RemoteError{Remote: c.Remote, Branch: c.Branch, Err: errOvertaken}
}

// call runs a command that talks to the remote.
func (c *checkout) call(ctx context.Context, args ...string) (string, error) {
	git := c.git
	git.timeout = c.limits.remote
	out, err := git.run(ctx, args...)
	if err == nil {
		return out, nil
	}
	if ctx.Err() != nil {
		return "", err
	}
	fetchURL, unknown := c.git.run(ctx, "remote", "get-url", "--", c.Remote)
	if unknown != nil {
		return "", c.refuse(fmt.Sprintf("it has no remote named %q", redact(c.Remote)), "set remote in the git block to a name that `git remote` lists")
	}
	// A server or a helper may repeat a secret outside of any URL.
	pushURLs, _ := c.git.run(ctx, "remote", "get-url", "--push", "--all", "--", c.Remote)
	if failure, ok := errors.AsType[*commandError](err); ok {
		for _, secret := range slices.Concat(secretsOf(fetchURL), secretsOf(pushURLs)) {
			failure.said = strings.ReplaceAll(failure.said, secret, "***")
		}
	}
	return "", &RemoteError{Remote: c.Remote, Branch: c.Branch, Err: err}
}

// secretsOf returns the passwords in URLs, and the user names that stand alone
// in HTTP ones, where they are tokens.
func secretsOf(urls string) (secrets []string) {
	for line := range strings.Lines(urls) {
		match := urlUser.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		user, secret, _ := strings.Cut(match[1], ":")
		if secret == "" && strings.HasPrefix(line, "http") {
			secret = user
		}
		if secret == "" {
			continue
		}
		secrets = append(secrets, secret)
		if plain, err := url.PathUnescape(secret); err == nil {
			secrets = append(secrets, plain)
		}
	}
	return secrets
}
