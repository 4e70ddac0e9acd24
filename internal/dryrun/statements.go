package dryrun

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

const passRole = "iam:PassRole"

// statements writes the IAM statements of fixes. Each covers the whole fleet and its instances to come.
type statements struct {
	partition, account string
	names              string   // a pattern for the Name tags of all members; empty if they share nothing
	roles              []string // that may not be passed
}

func (f *facts) statements() statements {
	s := statements{partition: "aws", account: f.Account}
	var names []string
	for _, m := range f.Members {
		if parsed, err := arn.Parse(m.ARN); err == nil {
			s.partition = parsed.Partition
		}
		if m.Instance.Alive() {
			names = append(names, m.Instance.Tags["Name"])
		}
		if m.Next != nil {
			names = append(names, m.Next.Tags["Name"])
		}
	}
	s.names = pattern(names)
	for _, t := range f.trials {
		if !t.answer.denied() {
			continue
		}
		if d := t.answer.denial(); d.action == passRole && d.resource != "" && !slices.Contains(s.roles, d.resource) {
			s.roles = append(s.roles, d.resource)
		}
	}
	return s
}

// pattern returns the narrowest that matches all names by how they start.
func pattern(names []string) string {
	if len(names) == 0 {
		return ""
	}
	prefix, last := slices.Min(names), slices.Max(names)
	if prefix == last {
		return prefix
	}
	for !strings.HasPrefix(last, prefix) || !utf8.ValidString(prefix) {
		prefix = prefix[:len(prefix)-1]
	}
	if prefix == "" {
		return ""
	}
	return prefix + "*"
}

// allowing returns what to add for a call, of which AWS denied the IAM action that it named, if any.
func (s statements) allowing(call Action, named string) string {
	action := "ec2:" + string(call)
	var all []string
	switch named = cmp.Or(named, action); {
	case named == passRole && len(s.roles) > 0:
		all = append(all, allow(passRole, `"StringLike": {"iam:PassedToService": "ec2.amazonaws.com*"}`, s.roles...))
	case named == passRole:
		all = append(all, allow(passRole, "", fmt.Sprintf("arn:%s:iam::%s:role/YOUR-INSTANCE-ROLE", s.partition, s.account)))
	case named == action:
		all = s.forCall(call)
	case named != "ec2:CreateTags":
		all = append(all, allow(named, "", "*"))
	}
	// AWS names one denial at a time, and a role that may not create is unlikely to have the right to tag.
	if (call == Launch || call == Snapshot || call == Restore) && (named == action || named == "ec2:CreateTags") {
		all = append(all, allow("ec2:CreateTags", fmt.Sprintf(`"StringEquals": {"ec2:CreateAction": %q}`, call), "*"))
	}
	return strings.Join(all, ",\n")
}

func (s statements) forCall(call Action) []string {
	action := "ec2:" + string(call)
	own := func(kind string) string { return fmt.Sprintf("arn:%s:ec2:*:%s:%s/*", s.partition, s.account, kind) }
	var named string
	if s.names != "" {
		named = fmt.Sprintf(`"StringLike": {"aws:ResourceTag/Name": %q}`, s.names)
	}
	switch instances, volumes := allow(action, named, own("instance")), allow(action, "", own("volume")); call {
	case Launch:
		return []string{allow(action, "", "*")} // It takes a dozen kinds of resource, some of other accounts.
	case Snapshot, Restore:
		return []string{allow(action, "", own("volume"), "arn:"+s.partition+":ec2:*::snapshot/*")}
	case Tag:
		return []string{volumes}
	case Untag:
		// A call that names no key deletes every tag, and passes ForAllValues.
		only := fmt.Sprintf(`"ForAllValues:StringEquals": {"aws:TagKeys": %q}, "Null": {"aws:TagKeys": "false"}`, KeptTag)
		return []string{allow(action, only, own("volume"))}
	case Attach, Detach:
		return []string{instances, volumes}
	default:
		return []string{instances}
	}
}

func allow(action, condition string, resources ...string) string {
	if condition != "" {
		condition = ",\n  \"Condition\": {" + condition + "}"
	}
	return fmt.Sprintf("{\n  \"Effect\": \"Allow\",\n  \"Action\": [%q],\n  \"Resource\": [\"%s\"]%s\n}", action, strings.Join(resources, `", "`), condition)
}
