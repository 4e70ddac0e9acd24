package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
)

// acceptance reads NAME or NAME:ADDRESS.
func acceptance(text string) (guard.Acceptance, error) {
	name, address, narrowed := strings.Cut(text, ":")
	a := guard.Acceptance{Name: name, Address: address}
	if strings.Contains(address, "[*]") {
		a.Address = inventory.Resource(strings.ReplaceAll(address, "[*]", ""))
	}
	leeway, known := guard.Leeways[name]
	switch {
	case !known:
		names := slices.Sorted(maps.Keys(guard.Leeways))
		if nearest(name, names) == "" {
			names = slices.DeleteFunc(names, func(name string) bool { return guard.Leeways[name] == guard.Never })
		}
		return a, fmt.Errorf("there is no finding %q; %s", name, suggest(name, names))
	case leeway == guard.Never:
		return a, fmt.Errorf("%s cannot be accepted, as a rotation would lose data or fail; `rotatord check` prints its fix once this entry is gone", name)
	case leeway == guard.ByAddress && address == "":
		return a, fmt.Errorf("%s is accepted for one resource at a time; add its address, as in %q", name, name+":aws_instance.db")
	case !narrowed:
		return a, nil
	}
	// A module's name passes for a type and a name, and would match no finding.
	_, err := inventory.ParsePattern(address)
	if parts := strings.Split(inventory.Resource(a.Address), "."); err != nil || parts[len(parts)-2] == "module" {
		return a, fmt.Errorf("%q is not the address of a resource; write the one that the finding shows, as in %q", address, name+":module.db.aws_instance.this")
	}
	return a, nil
}
