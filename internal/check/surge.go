package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/terraform/source"
)

// CanSurge reports whether an inspection found nothing against the surge
// strategy in particular. Errors that forbid every strategy do not count.
func CanSurge(findings []guard.Finding) bool {
	against := []string{guard.CannotSurge, guard.SurgeParkingBlock, guard.SurgeProvisioner, guard.SurgeFixedAddress, guard.SurgeImportBlock}
	return !slices.ContainsFunc(findings, func(f guard.Finding) bool {
		// Accepting the summary only silences it, while accepting an obstacle clears the way.
		return slices.Contains(against, f.Name) && (!f.Accepted || f.Name == guard.CannotSurge)
	})
}

// surge finds what parking an instance would bypass or break. For a fleet that
// does not surge, that comes to a single warning.
func (f *facts) surge() []guard.Finding {
	if f.Purpose == journal.ToRestore {
		return nil // it never surges
	}
	found := f.parking()
	imported := importedBlocks(f.source)
	for _, m := range f.members {
		if held := m.fixedAddress(); held != "" {
			found = append(found, guard.Finding{
				Name: guard.SurgeFixedAddress, Address: m.Address,
				Cause: fmt.Sprintf("its parked instance would keep %s, so the new one could not be launched", held),
				Fix:   "Use the replace strategy", Snippet: `strategy = "replace"`,
			})
		}
		if m.block != nil && len(m.block.Blocks("provisioner")) > 0 {
			found = append(found, guard.Finding{
				Name: guard.SurgeProvisioner, Address: m.Address,
				Cause: "it has provisioners, and parking would skip those that run on destroy, and run the others while the old instance still serves",
				Fix:   "Turn the provisioners into hooks, or use the replace strategy",
			})
		}
		if block := imported[source.WithoutKeys(m.Address)]; block != nil {
			found = append(found, guard.Finding{
				Name: guard.SurgeImportBlock, Address: m.Address, File: block.File, Line: block.Line,
				Cause: "an import block still names it, so Terraform would import its parked instance again, and destroy it",
				Fix:   "Remove the import block, which has done its work",
			})
		}
	}
	if f.settings.Rollout.Strategy == config.Surge {
		return found
	}
	if found = guard.Unaccepted(f.settings.Accept.Mark(found)); len(found) == 0 {
		return nil
	}

	var reasons, said []string
	for _, obstacle := range found {
		if !slices.Contains(said, obstacle.Name) {
			said, reasons = append(said, obstacle.Name), append(reasons, obstacle.Address+": "+obstacle.Cause)
		}
	}
	summary := guard.Finding{
		Name: guard.CannotSurge, Warning: true,
		Cause: "the fleet could not use the surge strategy (" + strings.Join(reasons, "; ") + ")",
		Fix:   fmt.Sprintf("The replace strategy needs no change, and `%s` silences this", f.accepting(guard.CannotSurge, "")),
	}
	if len(said) == 1 && found[0].Name == guard.SurgeParkingBlock && found[0].Snippet != "" {
		summary.Fix, summary.Snippet = summary.Fix+"; to surge, put this block in the root module", found[0].Snippet
	}
	return one(summary)
}

// importedBlocks indexes import blocks by the resource that they name. Only
// the root module can have any.
func importedBlocks(root *source.Module) map[string]*source.Block {
	blocks := map[string]*source.Block{}
	for _, block := range root.Imports {
		blocks[source.WithoutKeys(strings.Trim(block.Text("to"), `"`))] = block
	}
	return blocks
}

// parking judges the block at whose address an old instance waits.
func (f *facts) parking() []guard.Finding {
	providers := f.distinct(func(m *member) string { return m.Provider })
	finding := guard.Finding{Name: guard.SurgeParkingBlock, Address: inventory.ParkedResource}
	if len(providers) > 1 || len(providers) == 1 && strings.HasPrefix(providers[0], "module.") {
		finding.Cause = "a parked instance needs its own provider in the root module, and the members use " + strings.Join(providers, " and ")
		finding.Fix = "Give all members one provider of the root module, or use the replace strategy"
		return one(finding)
	}

	// provider["registry.terraform.io/hashicorp/aws"].west is written aws.west.
	var alias string
	if len(providers) == 1 {
		_, alias, _ = strings.Cut(providers[0], `"]`)
	}
	switch block := f.source.Resources[inventory.ParkedResource]; {
	case block == nil:
		finding.Cause = "the root module lacks this block, so a colleague's apply would destroy a parked instance"
	case !block.PreventsDestroy():
		finding.Cause = "it lacks prevent_destroy, so a colleague's apply would destroy a parked instance"
	case !block.IsEmpty("for_each"):
		finding.Cause = "its for_each is not {}, so Terraform would manage instances at this address"
	case aliasOf(block) != alias:
		finding.Cause = fmt.Sprintf("it uses the provider aws%s and the members use aws%s, so a parked instance would be looked for in the wrong place", aliasOf(block), alias)
	default:
		return nil
	}
	var provider string
	if alias != "" {
		provider = "  provider = aws" + alias + "\n"
	}
	kind, name, _ := strings.Cut(inventory.ParkedResource, ".")
	finding.Fix = "Put this block in the root module"
	finding.Snippet = fmt.Sprintf(`resource %q %q {
%s  for_each = {}

  ami           = "ami-00000000"
  instance_type = "t3.micro"

  lifecycle {
    prevent_destroy = true
  }
}`, kind, name, provider)
	return one(finding)
}

// aliasOf returns what follows the name of a block's provider, such as ".west".
func aliasOf(block *source.Resource) string {
	provider := block.Text("provider")
	if strings.HasPrefix(provider, `"`) { // in JSON, and in old configurations
		provider = strings.Trim(provider, `"`)
	}
	if dot := strings.Index(provider, "."); dot >= 0 {
		return provider[dot:]
	}
	return ""
}
