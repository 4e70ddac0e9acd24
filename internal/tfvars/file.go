package tfvars

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// File is a variable file, and the two values in it that belong to a fleet.
type File struct {
	// Path is read as JSON if it ends in .json, and as HCL otherwise.
	Path string
	// New and Old are names, or paths into maps: "ami.prod". Old may be empty.
	New, Old string
}

// ValidName reports whether name can be a File's New or Old.
func ValidName(name string) bool {
	keys := strings.Split(name, ".")
	return hclsyntax.ValidIdentifier(keys[0]) && !slices.Contains(keys, "")
}

// Overlap reports whether two names mean one value, or one lies inside the other.
func Overlap(a, b string) bool {
	return strings.HasPrefix(a+".", b+".") || strings.HasPrefix(b+".", a+".")
}

// Read returns the values. A variable that is not in the file, or null, is empty.
func (f File) Read() (Values, error) {
	src, err := readFile(f.Path)
	if err != nil {
		return Values{}, err
	}
	return f.Parse(src)
}

// Sync reports that nothing changed: a file alone has no remote to catch up with.
func (File) Sync(context.Context) (changed bool, err error) { return false, nil }

// Write makes an edit atomically. It gives ErrStale if the file does not hold edit.From.
func (f File) Write(ctx context.Context, edit Edit) error {
	return rewrite(ctx, f.Path, func(src []byte) ([]byte, error) {
		d, held, err := f.load(src)
		if err != nil {
			return nil, err
		}
		if !held.Equal(edit.From) {
			return nil, fmt.Errorf("%s: %w", f.Path, ErrStale)
		}
		if d, err = f.set(d, edit.To); err != nil {
			return nil, err
		}
		return d.src, nil
	})
}

// Parse returns the values that src holds.
func (f File) Parse(src []byte) (Values, error) {
	_, values, err := f.load(src)
	return values, err
}

// Render returns src with the values changed, and variables that it lacks
// appended. Empty src stands for a file that does not exist yet.
func (f File) Render(src []byte, to Values) ([]byte, error) {
	if len(src) == 0 && isJSON(f.Path) {
		src = []byte("{}\n")
	}
	d, _, err := f.load(src)
	if err == nil {
		d, err = f.set(d, to)
	}
	if err != nil {
		return nil, err
	}
	return d.src, nil
}

// Override returns a variable file that, given last, makes Terraform see v. It
// repeats the whole of each enclosing variable, because Terraform does not merge
// maps. The name's extension tells Terraform the syntax.
func (f File) Override(v Values) (name string, content []byte, err error) {
	src, err := readFile(f.Path)
	if err != nil {
		return "", nil, err
	}
	d, held, err := f.load(src)
	if err != nil {
		return "", nil, err
	}
	if v.New == "" && held.New != "" {
		return "", nil, fmt.Errorf("%s: cannot override %s with no AMI", f.Path, f.New)
	}
	if d, err = f.set(d, v); err != nil {
		return "", nil, err
	}
	var variables [][]byte
	for _, e := range d.root.entries {
		if f.within(e.key) {
			variables = append(variables, d.src[e.start:e.end])
		}
	}
	if d.json {
		return "rotatord.tfvars.json", fmt.Appendf(nil, "{%s}\n", bytes.Join(variables, []byte(",\n"))), nil
	}
	return "rotatord.tfvars", append(bytes.Join(variables, []byte("\n")), '\n'), nil
}

// within reports whether a top-level variable is, or encloses, one of the two values.
func (f File) within(variable string) bool {
	return Overlap(variable, f.New) || f.Old != "" && Overlap(variable, f.Old)
}

func (f File) load(src []byte) (*document, Values, error) {
	if !ValidName(f.New) || f.Old != "" && (!ValidName(f.Old) || Overlap(f.New, f.Old)) {
		return nil, Values{}, fmt.Errorf("%s: %q and %q are not the names of two separate variables", f.Path, f.New, f.Old)
	}
	d, err := parse(f.Path, src)
	if err != nil {
		return nil, Values{}, err
	}
	values, err := f.values(d)
	return d, values, err
}

func (f File) values(d *document) (v Values, err error) {
	if v.New, err = d.ami(f.New); err == nil && f.Old != "" {
		v.Pins, err = d.pins(f.Old)
	}
	if err != nil {
		return Values{}, err
	}
	return v, nil
}

func (f File) set(d *document, to Values) (*document, error) {
	if f.Old == "" && len(to.Pins) > 0 {
		return nil, fmt.Errorf("%s: cannot pin members without an old variable; set tfvars.old in the settings", f.Path)
	}
	d, err := d.setAMI(f.New, to.New)
	if err == nil && f.Old != "" {
		d, err = d.setPins(f.Old, to.Pins)
	}
	if err != nil {
		return nil, fmt.Errorf("the edit was not made, because its result would be faulty: %w", err)
	}
	// A wrong pin replaces a member, so no edit is trusted until it has been read back.
	if got, err := f.values(d); err != nil || !got.Equal(to) {
		return nil, fmt.Errorf("%s: the edit was not made, because its result would not read back as intended; check the members' keys for unusual characters", f.Path)
	}
	return d, nil
}
