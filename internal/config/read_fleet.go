package config

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/tfvars"
)

var (
	// A fleet's name becomes part of file names, S3 keys, tags and branches.
	fleetName  = matching(`[A-Za-z0-9](\.?[A-Za-z0-9_-]){0,62}`, "usable as a file name; use up to 63 letters, digits, - and _, starting with a letter or a digit")
	amiID      = matching(`ami-([0-9a-f]{8}|[0-9a-f]{17})`, "an AMI id, which is ami- and 8 or 17 hexadecimal digits")
	imageOwner = matching(`\d{12}|self|amazon|aws-marketplace|aws-backup-vault`, `an owner; use "self", "amazon", "aws-marketplace" or 12 digits in quotes`)
	deviceName = matching(`instance-store|(/dev/)?(sd|xvd|hd)[a-z]{1,2}\d*`, `a device as EC2 names it; write it like "/dev/sdf", or "instance-store"`)
	workspace  = matching(`[^-\s/][^\s/]*`, `a workspace's name, such as "default"`)
	gitName    = matching(`[^-\s][^\s]*`, "a name that git takes; it cannot be empty, start with - or hold spaces")
)

// claims holds what no two fleets may share.
type claims struct {
	names     map[string]int     // lower-case name to line
	variables map[string][]claim // by file
}

type claim struct {
	variable, owner string
	line            int
}

func (c *claims) name(s *section) {
	// Some file systems ignore case.
	name := strings.ToLower(s.label)
	if _, err := fleetName(s.label); err != nil {
		s.report(s.at, "fleet: "+err.Error())
	} else if strings.HasSuffix(name, ".lock") {
		s.report(s.at, "a fleet's name cannot end in .lock, which git keeps for itself; rename it")
	} else if line, taken := c.names[name]; taken {
		s.report(s.at, fmt.Sprintf("there is already a %s on line %d; rename one", s.name, line))
	} else {
		c.names[name] = s.at.Start.Line
	}
}

func (c *claims) variable(s *section, fleet, file, name, variable string) {
	if file == "" || variable == "" {
		return
	}
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	for _, other := range c.variables[file] {
		if tfvars.Overlap(variable, other.variable) {
			s.reject(name, fmt.Sprintf("%q collides with %s on line %d, in the same file; each needs a variable or a map entry of its own", variable, other.owner, other.line))
			return
		}
	}
	owner := fmt.Sprintf("the %s variable of fleet %q", name, fleet)
	c.variables[file] = append(c.variables[file], claim{variable, owner, s.body.Attributes[name].NameRange.Start.Line})
}

func readFleet(s *section, dir string, claims *claims) Fleet {
	claims.name(s)
	f := Fleet{Name: s.label, AWS: readAWS(s), Accept: list(s, "accept", acceptance)}
	f.Schedule, f.Calendar = readTimes(s)
	scheduled := s.has("schedule") // one that cannot be read has its own error

	s.requireBlock("terraform", "one with dir and instances")
	s.requireBlock("tfvars", "one with file, new and old")
	s.requireBlock("image", "one with ssm_parameter, or with owners and name")
	s.single("terraform", "", func(s *section) { f.Terraform = readTerraform(s, dir) })
	s.single("tfvars", "", func(s *section) {
		f.TFVars = readTFVars(s, f.Terraform.Dir)
		claims.variable(s, f.Name, f.TFVars.File, "new", f.TFVars.New)
		claims.variable(s, f.Name, f.TFVars.File, "old", f.TFVars.Old)
	})
	s.single("image", "", func(s *section) { f.Image = readImage(s) })
	s.single("service", "etcd", func(s *section) { f.Service = readService(s, dir) })
	s.withDefaults("rollout", func(s *section) {
		f.Rollout = readRollout(s)
		if f.Rollout.Approval == ApproveLeader && f.Service == nil && len(f.Rollout.Last) == 0 && !s.has("last_command") {
			s.reject("approval", "nothing says which member leads; add a service block, last or last_command")
		}
		if f.Rollout.OnRetirement == ReplaceRetiring && !scheduled {
			s.reject("on_retirement", `only a scheduled run replaces a retiring member; give the fleet a schedule, such as "@hourly", or use "warn"`)
		}
	})
	s.withDefaults("health", func(s *section) { f.Health = readHealth(s, dir) })
	s.each("hook", string(BeforeStop), func(s *section) { f.Hooks = append(f.Hooks, readHook(s)) })
	s.single("git", "", func(s *section) {
		f.Git = &Git{
			Remote: setting(s, "remote", "origin", gitName),
			Branch: setting(s, "branch", "main", gitName),
			Review: setting(s, "review", false, boolean),
		}
		if f.Git.Review && f.TFVars.Old != "" {
			s.reject("review", "with an old variable every batch would need a review of its own; remove tfvars.old, and give the instances ignore_changes = [ami]")
		}
	})
	return f
}

func readTerraform(s *section, dir string) Terraform {
	s.require("dir", `"infra"`)
	s.require("instances", `["aws_instance.db[*]"]`)
	root := setting(s, "dir", dir, pathFrom(dir))
	return Terraform{
		Dir:       root,
		Instances: filledList(s, "instances", addressPattern),
		Binary: setting(s, "binary", "", func(text string) (string, error) {
			if strings.Contains(text, "/") {
				return pathFrom(dir)(text)
			}
			return nonEmpty(text)
		}),
		Workspace:         setting(s, "workspace", "default", workspace),
		VarFiles:          list(s, "var_files", pathFrom(root)),
		AllowChanges:      list(s, "allow_changes", addressPattern),
		DisposableDevices: list(s, "disposable_devices", deviceName),
		ApplyTimeout:      setting(s, "apply_timeout", DefaultApplyTimeout, positiveDuration),
		PlanTimeout:       setting(s, "plan_timeout", DefaultPlanTimeout, positiveDuration),
	}
}

func addressPattern(text string) (string, error) {
	_, err := inventory.ParsePattern(text)
	return text, err
}

func readTFVars(s *section, terraformDir string) TFVars {
	s.require("file", `"terraform.tfvars"`)
	s.require("new", `"db_ami_new"`)
	return TFVars{
		File: setting(s, "file", "", pathFrom(terraformDir)),
		New:  setting(s, "new", "", variableName),
		Old:  setting(s, "old", "", variableName),
	}
}

func variableName(text string) (string, error) {
	if name, found := strings.CutPrefix(text, "var."); found {
		return "", fmt.Errorf("leave out var.; write %q", name)
	}
	if !tfvars.ValidName(text) {
		return "", fmt.Errorf(`%q is not a variable; write a name such as "db_ami_new", or a path into a map such as "ami.prod"`, text)
	}
	return text, nil
}

func readImage(s *section) Image {
	switch searches := s.has("name") || s.has("tags"); {
	case s.has("ssm_parameter") && (searches || s.has("owners")):
		s.reject("ssm_parameter", "cannot be combined with owners, name or tags; keep one source of images")
	case searches && !s.has("owners"):
		s.wanted = append(s.wanted, want{[]string{"owners"}, `image needs owners, since anyone can publish an image with the same name; add owners = ["self"], or the publisher's account id`})
	case s.has("owners") && !searches:
		s.wanted = append(s.wanted, want{[]string{"name", "tags"}, `image needs name or tags, or any image of these owners would do; add one, as in name = "db-*"`})
	default:
		s.requireOne("ssm_parameter", "owners")
	}
	tags := textMap(s, "tags", `{ Role = "db" }`, nonEmpty, func(expr hclsyntax.Expression) string {
		value, _ := parseExpr(s, "tags", expr, anyText)
		return value
	})
	return Image{
		SSMParameter: setting(s, "ssm_parameter", "", nonEmpty),
		Owners:       filledList(s, "owners", imageOwner),
		Name:         setting(s, "name", "", nonEmpty),
		Tags:         tags,
		MinAge:       setting(s, "min_age", 0, parseDuration),
		Deny:         list(s, "deny", amiID),
	}
}

func readRollout(s *section) Rollout {
	return Rollout{
		Strategy:      setting(s, "strategy", Replace, enum(Replace, Surge)),
		Canary:        setting(s, "canary", 1, atLeast(0)),
		BatchSize:     setting(s, "batch_size", BatchSize{N: 1}, batchSize),
		Bake:          setting(s, "bake", 0, parseDuration),
		Snapshot:      setting(s, "snapshot", true, boolean),
		KeepSnapshots: setting(s, "keep_snapshots", 2, atLeast(1)),
		OnFailure:     setting(s, "on_failure", RollBack, enum(RollBack, Halt)),
		Approval:      setting(s, "approval", ApproveNever, enum(ApproveNever, ApproveStart, ApproveCanary, ApproveLeader)),
		OnRetirement:  setting(s, "on_retirement", WarnOfRetirement, enum(WarnOfRetirement, ReplaceRetiring)),
		Skip:          list(s, "skip", nonEmpty),
		Last:          list(s, "last", nonEmpty),
		LastCommand:   command(s, "last_command"),
	}
}

func batchSize(text string) (BatchSize, error) {
	digits, percent := strings.CutSuffix(text, "%")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || percent && n > 100 {
		return BatchSize{}, fmt.Errorf(`%q is not allowed; use a whole number from 1 up, or "1%%" to "100%%"`, text)
	}
	return BatchSize{N: n, Percent: percent}, nil
}
