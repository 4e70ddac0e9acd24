package check

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
)

// placeOf reads an ARN. A provider that is told not to ask leaves the account out.
func placeOf(arn string) (account, region string) {
	if parts := strings.Split(arn, ":"); len(parts) > 5 {
		return parts[4], parts[3]
	}
	return "", ""
}

func (f *facts) isElsewhere(m *member) bool {
	account, region := placeOf(m.ARN)
	return differ(account, f.account) || differ(region, f.region)
}

// placement finds the ways in which Terraform and the SDK could act on different things.
func (f *facts) placement() (found []guard.Finding) {
	if f.backend.RemoteExecution {
		found = append(found, guard.Finding{
			Name:  guard.RemoteExecution,
			Cause: fmt.Sprintf("the %s backend can run Terraform elsewhere, with other variables and credentials than those on this host", f.backend.Type),
			Fix:   "Keep the state in a backend that only stores it, such as s3",
		})
	}
	for _, m := range f.members {
		if !f.isElsewhere(m) {
			continue
		}
		account, region := placeOf(m.ARN)
		found = append(found, guard.Finding{
			Name: guard.WrongAccountOrRegion, Address: m.Address,
			Cause: fmt.Sprintf("the state has it in account %s, region %s, but rotatord acts in account %s, region %s",
				cmp.Or(account, f.account), region, f.account, f.region),
			Fix:     "Give the fleet's aws block that region, and a profile or role_arn of that account",
			Snippet: fmt.Sprintf("aws {\n  region = %q\n}", region),
		})
	}
	return found
}

// variables judges whether an edit of the tfvars file reaches every plan.
func (f *facts) variables() (found []guard.Finding) {
	vars := f.settings.TFVars
	file := filepath.Base(vars.File)
	for _, v := range []struct{ path, body string }{{vars.New, "type = string"}, {vars.Old, "type    = map(string)\n  default = {}"}} {
		name, _, nested := strings.Cut(v.path, ".")
		if name == "" || f.source.Variables[name] || slices.ContainsFunc(found, func(g guard.Finding) bool { return g.Address == "var."+name }) {
			continue
		}
		if nested {
			v.body = "type = any"
		}
		found = append(found, guard.Finding{
			Name: guard.UndeclaredVariable, Address: "var." + name,
			Cause:   fmt.Sprintf("the root module does not declare it, so Terraform would ignore its value in %s", file),
			Fix:     "Declare it, as `rotatord adopt` does, or correct its name in the fleet's tfvars block",
			Snippet: fmt.Sprintf("variable %q {\n  %s\n}", name, v.body),
		})
	}
	for _, later := range f.shadows {
		found = append(found, guard.Finding{
			Name: guard.VariableShadowed, File: later,
			Cause: fmt.Sprintf("%s is read after %s and sets the fleet's variables too, so an edit would have no effect", filepath.Base(later), file),
			Fix:   "Name it as the file in the fleet's tfvars block, since its values are the ones in force",
		})
	}
	if !f.varsLoaded {
		// It goes first, as rotatord passes it now.
		paths := slices.Concat([]string{vars.File}, f.settings.Terraform.VarFiles)
		for i, path := range paths {
			if relative, err := filepath.Rel(f.settings.Terraform.Dir, path); err == nil {
				paths[i] = relative
			}
		}
		found = append(found, guard.Finding{
			Name: guard.TFVarsNotLoaded, Warning: true, File: vars.File,
			Cause:   fmt.Sprintf("Terraform does not read %s by itself, so a plan without -var-file misses the pins, and could replace members", file),
			Fix:     "Give it a name that ends in .auto.tfvars; or, if everybody passes it, say so in the fleet's terraform block",
			Snippet: guard.Setting("var_files", paths...),
		})
	}
	if f.varsUnpublished {
		found = append(found, guard.Finding{
			Name: guard.TFVarsTracked, Warning: true, File: vars.File,
			Cause:   fmt.Sprintf("git tracks %s, but rotatord would edit it on this host alone, so every other checkout would keep the old AMI", file),
			Fix:     "Add a git block to the fleet, or commit and push the file after each rotation",
			Snippet: "git {\n  remote = \"origin\"\n  branch = \"main\"\n}",
		})
	}
	return found
}

func (f *facts) staleCheckout(m *member) []guard.Finding {
	// With one variable this is no mere warning, and the guard refuses the staging.
	if m.block == nil || m.block.Ignores("ami") || f.settings.TFVars.Old == "" {
		return nil
	}
	return one(guard.Finding{
		Name: guard.StaleCheckout, Warning: true, Address: m.Address,
		Cause:   "an apply from a checkout with an older tfvars file would replace it, along with every other member at once",
		Fix:     "Let Terraform ignore its AMI; rotatord asks for each replacement by name",
		Snippet: guard.Ignoring("ami"),
	})
}
