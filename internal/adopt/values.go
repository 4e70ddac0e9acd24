package adopt

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/tfvars"
)

// valuesFile chooses the variable file for a fleet: the strongest that sets its
// new variable already, or else the one that belongs to this environment.
func (d *decision) valuesFile(v tfvars.File) string {
	dir := d.src.root.dir
	entries, err := fs.ReadDir(d.src.fsys, fsName(dir))
	d.fail(err)
	var usual, automatic []string
	for _, entry := range entries {
		switch name := strings.TrimSuffix(entry.Name(), ".json"); {
		case name == "terraform.tfvars":
			usual = append(usual, path.Join(dir, entry.Name()))
		case strings.HasSuffix(name, ".auto.tfvars"):
			automatic = append(automatic, path.Join(dir, entry.Name()))
		}
	}
	for _, v.Path = range slices.Backward(slices.Concat(usual, automatic, d.VarFiles)) {
		values, err := v.Parse(d.open(v.Path).src)
		d.fail(err)
		if values.New != "" {
			return v.Path
		}
	}
	switch {
	case len(d.VarFiles) > 0:
		return d.VarFiles[len(d.VarFiles)-1]
	case len(usual) > 0:
		return usual[0]
	}
	return path.Join(dir, "terraform.tfvars")
}

// addValues writes the AMIs that the members run. Values that are in use
// already are left alone, since a rotation may be under way.
func (d *decision) addValues(f *fleet, v tfvars.File, newlyWired bool) {
	target := d.open(v.Path)
	src, edited := d.rendered[target]
	if !edited {
		src = target.src
	}
	present, err := v.Parse(src)
	if err != nil || present.New != "" && !newlyWired {
		d.fail(err)
		return
	}
	values := f.runningAMIs()
	if v.Old == "" {
		values.Pins = nil
	}
	if present.New == "" && path.Ext(v.Path) != ".json" {
		src = withBlankLine(target, src)
	}
	d.rendered[target], err = v.Render(src, values)
	d.fail(err)
}

// withBlankLine sets new variables apart, or terraform fmt would realign the lines above.
func withBlankLine(f *file, src []byte) []byte {
	text, end := string(src), f.withLineEnds("\n")
	for !isBlank(src) && !strings.HasSuffix(text, end+end) {
		text += end
	}
	return []byte(text)
}

// runningAMIs makes the commonest AMI the new one, and pins the members on any other.
func (f *fleet) runningAMIs() tfvars.Values {
	values := tfvars.Values{Pins: map[string]string{}}
	count := map[string]int{}
	for _, m := range f.members {
		if count[m.AMI]++; count[m.AMI] > count[values.New] {
			values.New = m.AMI
		}
	}
	for _, m := range f.members {
		if m.AMI != values.New {
			values.Pins[m.Key] = m.AMI
		}
	}
	return values
}
