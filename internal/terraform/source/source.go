// Package source scans a Terraform configuration for what plans do not show:
// where a resource is declared, its lifecycle, and what its arguments refer to.
// It leaves judging the text to Terraform: what does not parse is passed over.
package source

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
)

// Module is one folder of configuration, as one call sees it.
type Module struct {
	Dir string
	// Call is the block that calls it. The root has none.
	Call *Call
	// Resources are by type.name, data sources by data.type.name, and actions by action.type.name.
	Resources map[string]*Resource
	Calls     map[string]*Call
	Variables map[string]bool
	// Imports are the import blocks, whose "to" argument names a resource.
	Imports []*Block

	root      string
	backend   string
	ephemeral bool     // one of its variables is
	settings  []string // the text of the terraform blocks
	locals    map[string]hcl.Expression
	outputs   map[string]hcl.Expression
	defaults  map[string]hcl.Expression // of variables
	providers map[string]*Block         // by name, or name.alias
	files     map[string][]byte
}

// Call is a module block.
type Call struct {
	Block
	Name   string
	Source string
	// Child is nil if the module is not installed.
	Child *Module
}

// Load scans dir and the modules that it calls. dataDir is its .terraform.
func Load(dir, dataDir string) (*Module, error) {
	var manifest struct{ Modules []struct{ Key, Dir string } }
	if src, err := os.ReadFile(filepath.Join(dataDir, "modules", "modules.json")); err == nil {
		_ = json.Unmarshal(src, &manifest) // without it, only local modules are found
	}
	installed := map[string]string{}
	for _, m := range manifest.Modules {
		if !filepath.IsAbs(m.Dir) {
			m.Dir = filepath.Join(dir, m.Dir)
		}
		installed[m.Key] = m.Dir
	}
	root, err := readModule(dir, dir)
	if err != nil {
		return nil, err
	}
	root.loadChildren("", installed)
	return root, nil
}

// Backend returns the type of backend that dir declares, "cloud" for a cloud
// block, or nothing.
func Backend(dir string) (string, error) {
	root, err := readModule(dir, dir)
	if err != nil {
		return "", err
	}
	return root.backend, nil
}

// HasEphemeralVariables reports whether dir declares a variable that a saved plan leaves out.
func HasEphemeralVariables(dir string) (bool, error) {
	root, err := readModule(dir, dir)
	if err != nil {
		return false, err
	}
	return root.ephemeral, nil
}

func (m *Module) loadChildren(prefix string, installed map[string]string) {
	for name, call := range m.Calls {
		dir := installed[prefix+name]
		if strings.HasPrefix(call.Source, "./") || strings.HasPrefix(call.Source, "../") {
			dir = filepath.Join(m.Dir, call.Source)
		}
		if dir == "" || m.isWithin(dir) {
			continue
		}
		if child, err := readModule(dir, m.root); err == nil {
			call.Child, child.Call = child, call
			child.loadChildren(prefix+name+".", installed)
		}
	}
}

// isWithin reports whether dir is m or one of its callers, which would make a cycle.
func (m *Module) isWithin(dir string) bool {
	return withoutLinks(m.Dir) == withoutLinks(dir) || m.Call != nil && m.Call.Module.isWithin(dir)
}

func withoutLinks(dir string) string {
	if real, err := filepath.EvalSymlinks(dir); err == nil {
		return real
	}
	return dir
}

func readModule(dir, root string) (*Module, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("reading the Terraform configuration: %w", err)
	}
	m := &Module{
		Dir: dir, root: root, Resources: map[string]*Resource{}, Calls: map[string]*Call{}, Variables: map[string]bool{},
		locals: map[string]hcl.Expression{}, outputs: map[string]hcl.Expression{}, files: map[string][]byte{},
		defaults: map[string]hcl.Expression{}, providers: map[string]*Block{},
	}
	var primary, overrides []string
	for _, e := range entries {
		name := strings.TrimSuffix(e.Name(), ".json")
		ext := filepath.Ext(name)
		switch stem := strings.TrimSuffix(name, ext); {
		case e.IsDir(), strings.HasPrefix(name, "."), ext != ".tf" && ext != ".tofu":
		case stem == "override", strings.HasSuffix(stem, "_override"):
			overrides = append(overrides, e.Name())
		default:
			primary = append(primary, e.Name())
		}
	}
	for _, name := range slices.Concat(primary, overrides) {
		if err := m.readFile(filepath.Join(dir, name)); err != nil {
			return nil, fmt.Errorf("reading the Terraform configuration: %w", err)
		}
	}
	return m, nil
}

var fileSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
	{Type: "terraform"}, {Type: "locals"}, {Type: "import"},
	{Type: "variable", LabelNames: []string{"name"}},
	{Type: "output", LabelNames: []string{"name"}},
	{Type: "module", LabelNames: []string{"name"}},
	{Type: "provider", LabelNames: []string{"name"}},
	{Type: "resource", LabelNames: []string{"type", "name"}},
	{Type: "data", LabelNames: []string{"type", "name"}},
	{Type: "action", LabelNames: []string{"type", "name"}},
}}

func (m *Module) readFile(path string) error {
	src, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	m.files[path] = src
	var file *hcl.File
	if strings.HasSuffix(path, ".json") {
		file, _ = hcljson.Parse(src, path)
	} else {
		file, _ = hclsyntax.ParseConfig(src, path, hcl.InitialPos)
	}
	content, _, _ := file.Body.PartialContent(fileSchema)
	for _, b := range content.Blocks {
		m.add(b)
	}
	return nil
}

func (m *Module) add(b *hcl.Block) {
	block := Block{Module: m, File: b.DefRange.Filename, Line: b.DefRange.Start.Line, bodies: []hcl.Body{b.Body}}
	switch b.Type {
	case "terraform":
		for _, backend := range block.nested("backend", "type") {
			m.backend = backend.label
		}
		if len(block.nested("cloud")) > 0 {
			m.backend = "cloud"
		}
		text := m.files[block.File]
		if body, ok := b.Body.(*hclsyntax.Body); ok {
			text = body.Range().SliceBytes(text)
		}
		m.settings = append(m.settings, string(text))
	case "provider":
		m.settings = append(m.settings, "provider "+b.Labels[0]+" "+block.Text("version"))
		name := strings.TrimSuffix(b.Labels[0]+"."+block.Literal("alias"), ".")
		if present := m.providers[name]; present != nil {
			block.bodies = append(present.bodies, b.Body)
		}
		m.providers[name] = &block
	case "locals":
		attrs, _ := b.Body.JustAttributes()
		for name, attr := range attrs {
			m.locals[name] = attr.Expr
		}
	case "import":
		m.Imports = append(m.Imports, &block)
	case "variable":
		m.Variables[b.Labels[0]] = true
		m.ephemeral = m.ephemeral || block.Is("ephemeral", true)
		if value := block.attribute("default"); value != nil {
			m.defaults[b.Labels[0]] = value.Expr
		}
	case "output":
		if value := block.attribute("value"); value != nil {
			m.outputs[b.Labels[0]] = value.Expr
		}
	case "module":
		call := m.Calls[b.Labels[0]]
		if call == nil {
			call = &Call{Block: block, Name: b.Labels[0]}
			m.Calls[call.Name] = call
		} else {
			call.bodies = append(call.bodies, b.Body)
		}
		call.Source = call.Literal("source")
	default:
		name := strings.TrimPrefix(b.Type+"."+strings.Join(b.Labels, "."), "resource.")
		if r := m.Resources[name]; r != nil {
			r.bodies = append(r.bodies, b.Body)
		} else {
			m.Resources[name] = &Resource{Block: block, Type: b.Labels[0], Name: b.Labels[1]}
		}
	}
}

// Requirements lists, in a stable order, what `terraform init` acts on: the
// settings, the providers in use, and each module's source and version.
func (m *Module) Requirements() []string {
	all := slices.Clone(m.settings)
	for _, r := range m.Resources {
		provider, _, _ := strings.Cut(r.Type, "_")
		all = append(all, "uses "+provider)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	for _, name := range slices.Sorted(maps.Keys(m.Calls)) {
		call := m.Calls[name]
		all = append(all, fmt.Sprintf("module %s %s %s installed=%t", name, call.Text("source"), call.Text("version"), call.Child != nil))
		if call.Child != nil {
			all = append(all, call.Child.Requirements()...)
		}
	}
	return all
}

// Find returns the block that declares the resource at an address, or nil.
func (m *Module) Find(address string) *Resource {
	rest := WithoutKeys(address)
	for m != nil {
		inner, ok := strings.CutPrefix(rest, "module.")
		if !ok {
			return m.Resources[rest]
		}
		var name string
		name, rest, _ = strings.Cut(inner, ".")
		if m.Calls[name] == nil {
			break
		}
		m = m.Calls[name].Child
	}
	return nil
}

// WithoutKeys turns the address of an instance into that of its block.
func WithoutKeys(address string) string {
	var out []byte
	depth, quoted := 0, false
	for i := 0; i < len(address); i++ {
		switch c := address[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[':
			depth++
		case c == ']':
			depth--
		case depth == 0:
			out = append(out, c)
		}
	}
	return string(out)
}
