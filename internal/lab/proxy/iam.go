package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// HandKey signs the calls of a Terraform that the lab starts itself, which
// tells them from those of a Terraform that rotatord starts.
const HandKey = "by-hand"

// ByRole reports whether a call is made with the fleet's role: by rotatord, or by its Terraform.
func (c Call) ByRole() bool {
	// AssumeRole is asked of the host's role.
	return c.Action != "AssumeRole" && (c.Caller == Rotatord || c.Caller == Terraform && c.AccessKey != HandKey)
}

// Policy returns the policy of the fleet's role.
func (p *Proxy) Policy() Policy {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.policy
}

// SetPolicy gives the fleet's role another policy, for dry runs and real calls alike.
func (p *Proxy) SetPolicy(policy Policy) (restore func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	earlier := p.policy
	p.policy = policy
	return func() { p.SetPolicy(earlier) }
}

// Withhold takes actions, such as "iam:PassRole", from the fleet's role.
func (p *Proxy) Withhold(actions ...string) (restore func()) {
	return p.SetPolicy(p.Policy().Without(actions...))
}

// authorize returns IAM's answer to a dry run, and to a real call that it denies.
func (p *Proxy) authorize(c Call) *Error {
	policy, needs := p.Policy(), c.needs()
	// A fixture's other resources take rights that no policy is meant to have, so a
	// real call fails only for what a test has taken away. Lacks tells of the rest.
	lacking := slices.IndexFunc(needs, func(n need) bool { return !policy.allows(n) && (c.IsDryRun() || p.shipped.allows(n)) })
	switch {
	case lacking >= 0 && c.ByRole():
		return p.denial(c, needs[lacking], policy)
	case !c.IsDryRun():
		return nil
	case c.Service == "kms":
		return badRequest("DryRunOperationException", "The request would have succeeded, but the DryRun option is set.")
	}
	return &Error{http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set."}
}

func (p *Proxy) denial(c Call, n need, policy Policy) *Error {
	resource := "*"
	if service, _, _ := strings.Cut(n.action, ":"); service == "iam" && n.kind != "" {
		resource = fmt.Sprintf("arn:aws:iam::%s:%s/%s", p.account, n.kind, n.id)
	} else if service == "ec2" && n.kind != "" {
		resource = fmt.Sprintf("arn:aws:ec2:%s:%s:%s/%s", c.Region, p.account, n.kind, n.id)
	}
	reason := "because no identity-based policy allows the " + n.action + " action"
	if policy.says("Deny", n) {
		reason = "with an explicit deny in an identity-based policy"
	}
	message := fmt.Sprintf("User: arn:aws:sts::%s:assumed-role/rotatord/lab is not authorized to perform: %s on resource: %s %s", p.account, n.action, resource, reason)
	switch c.Service {
	case "ec2":
		return &Error{http.StatusForbidden, "UnauthorizedOperation",
			"You are not authorized to perform this operation. " + message + ". Encoded authorization failure message: " + strings.Repeat("c2VjcmV0", 60)}
	case "kms", "ssm":
		return badRequest("AccessDeniedException", message)
	}
	return &Error{http.StatusForbidden, "AccessDenied", message}
}
