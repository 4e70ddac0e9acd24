package adopt

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Source is the text of a root module and of the local modules that it calls.
type Source struct {
	fsys    fs.FS
	tofu    bool
	root    *module
	modules map[string]*module // by directory
}

type module struct {
	dir       string
	blocks    []block
	overrides []block
	json      []*file // never edited, but their names are taken
}

type file struct {
	path   string
	src    []byte
	linked bool // it, or a directory on the way to it, is a symbolic link
}

type block struct {
	*hclsyntax.Block
	file *file
}

// Load reads the root module in dir. Paths are absolute, and fsys is the file
// system from its top. Only OpenTofu reads .tofu files, so tofu says whether they count.
func Load(fsys fs.FS, dir string, tofu bool) (*Source, error) {
	s := &Source{fsys: fsys, tofu: tofu, modules: map[string]*module{}}
	root, err := s.load(dir)
	if err != nil {
		return nil, err
	}
	if len(root.blocks) == 0 && len(root.json) == 0 {
		return nil, fmt.Errorf("%s holds no Terraform configuration; name the directory in which you run terraform apply", dir)
	}
	s.root = root
	return s, nil
}

func (s *Source) load(dir string) (*module, error) {
	if m, loaded := s.modules[dir]; loaded {
		return m, nil
	}
	entries, err := fs.ReadDir(s.fsys, fsName(dir))
	if err != nil {
		return nil, fmt.Errorf("reading the module in %s: %w", dir, err)
	}
	m := &module{dir: dir}
	s.modules[dir] = m
	for _, entry := range entries {
		if !s.isConfiguration(entry, entries) {
			continue
		}
		if err := s.loadFile(m, entry.Name()); err != nil {
			return nil, err
		}
	}
	for _, call := range m.all("module") {
		if child, local := localDir(m, call); local {
			if _, err := s.load(child); err != nil {
				return nil, err
			}
		}
	}
	return m, nil
}

func (s *Source) isConfiguration(entry fs.DirEntry, siblings []fs.DirEntry) bool {
	if entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
		return false
	}
	name := strings.TrimSuffix(entry.Name(), ".json")
	switch path.Ext(name) {
	case ".tofu":
		return s.tofu
	case ".tf":
		tofuName := strings.TrimSuffix(name, ".tf") + ".tofu" + entry.Name()[len(name):]
		return !s.tofu || !slices.ContainsFunc(siblings, func(e fs.DirEntry) bool { return e.Name() == tofuName })
	}
	return false
}

func (s *Source) loadFile(m *module, name string) error {
	f := &file{path: path.Join(m.dir, name)}
	var err error
	if f.src, err = fs.ReadFile(s.fsys, fsName(f.path)); err != nil {
		return fmt.Errorf("reading %s: %w", f.path, err)
	}
	f.linked = s.linked(f.path)
	if path.Ext(name) == ".json" {
		m.json = append(m.json, f)
		return nil
	}
	blocks, err := f.parse()
	if stem := strings.TrimSuffix(name, path.Ext(name)); stem == "override" || strings.HasSuffix(stem, "_override") {
		m.overrides = append(m.overrides, blocks...)
	} else {
		m.blocks = append(m.blocks, blocks...)
	}
	return err
}

func (s *Source) linked(name string) bool {
	for ; name != "/"; name = path.Dir(name) {
		if info, err := fs.Lstat(s.fsys, fsName(name)); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return true
		}
	}
	return false
}

// callee returns the module that a call loads, or nil if it is not a local one.
func (s *Source) callee(in *module, call block) *module {
	dir, _ := localDir(in, call)
	return s.modules[dir]
}

func localDir(in *module, call block) (string, bool) {
	source, _ := literal(call.attr("source"))
	if !strings.HasPrefix(source, "./") && !strings.HasPrefix(source, "../") {
		return "", false
	}
	return path.Join(in.dir, source), true
}

func fsName(absolute string) string { return path.Clean("./" + absolute) }

func (f *file) parse() ([]block, error) {
	parsed, diags := hclsyntax.ParseConfig(f.src, f.path, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags
	}
	return f.blocksOf(parsed.Body.(*hclsyntax.Body)), nil
}

func (f *file) blocksOf(body *hclsyntax.Body) []block {
	blocks := make([]block, len(body.Blocks))
	for i, b := range body.Blocks {
		blocks[i] = block{b, f}
	}
	return blocks
}

// matching returns the blocks of a kind whose labels start as given.
func matching(blocks []block, kind string, labels ...string) []block {
	var found []block
	for _, b := range blocks {
		if b.Type == kind && len(b.Labels) >= len(labels) && slices.Equal(b.Labels[:len(labels)], labels) {
			found = append(found, b)
		}
	}
	return found
}

func first(blocks []block) (block, bool) {
	if len(blocks) == 0 {
		return block{}, false
	}
	return blocks[0], true
}

func (m *module) all(kind string, labels ...string) []block {
	return matching(m.blocks, kind, labels...)
}

func (m *module) find(kind string, labels ...string) (block, bool) {
	return first(m.all(kind, labels...))
}

// declares also looks in JSON files, where it errs towards yes.
func (m *module) declares(kind string, labels ...string) bool {
	_, found := m.find(kind, labels...)
	return found || m.jsonMentions(labels[len(labels)-1])
}

func (m *module) jsonMentions(name string) bool {
	if len(m.json) == 0 {
		return false
	}
	word := regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\b`)
	return slices.ContainsFunc(m.json, func(f *file) bool { return word.Match(f.src) })
}

// sharedVariable reports whether anything but the attributes of own reads a
// variable. The root's outputs and validation rules change no resource, and do not count.
func (s *Source) sharedVariable(m *module, name string, own ...hclsyntax.Expression) bool {
	shared := m.jsonMentions(name)
	for _, b := range slices.Concat(m.blocks, m.overrides) {
		if b.Type == "variable" || b.Type == "output" && m == s.root {
			continue
		}
		b.eachExpression(func(e hclsyntax.Expression) {
			shared = shared || !slices.Contains(own, e) && refersTo(e, "var."+name)
		})
	}
	return shared
}

// uneditable says why a block must be left alone, or nothing if it can be edited.
func (m *module) uneditable(b block) string {
	if b.file.linked {
		return fmt.Sprintf("%s is reached through a symbolic link, so other configurations may share it", path.Base(b.file.path))
	}
	if override, found := first(matching(m.overrides, b.Type, b.Labels...)); found {
		return fmt.Sprintf("%s overrides its block, so an edit might have no effect", path.Base(override.file.path))
	}
	return ""
}

func (b block) name() string { return b.Labels[len(b.Labels)-1] }

// attr returns an attribute's expression, or nil.
func (b block) attr(name string) hclsyntax.Expression {
	if a, found := b.Body.Attributes[name]; found {
		return a.Expr
	}
	return nil
}

func (b block) nested(kind string, labels ...string) []block {
	return matching(b.file.blocksOf(b.Body), kind, labels...)
}

func (b block) eachExpression(visit func(hclsyntax.Expression)) {
	for _, a := range b.Body.Attributes {
		visit(a.Expr)
	}
	for _, inner := range b.file.blocksOf(b.Body) {
		inner.eachExpression(visit)
	}
}

// text returns an expression of the block as it is written.
func (b block) text(e hclsyntax.Expression) string { return string(e.Range().SliceBytes(b.file.src)) }

// copies returns the lines that give another block the same values for these attributes.
func (b block) copies(names ...string) string {
	var lines strings.Builder
	for _, name := range names {
		if e := b.attr(name); e != nil {
			fmt.Fprintf(&lines, "%s = %s\n", name, b.text(e))
		}
	}
	return lines.String()
}

// index returns the expression for the key of the block's current instance, if it has keys.
func (b block) index() string {
	switch {
	case b.attr("count") != nil:
		return "count.index"
	case b.attr("for_each") != nil:
		return "each.key"
	}
	return ""
}

// subscript selects, from a block that repeats like this one, the matching instance.
func (b block) subscript() string {
	if b.index() == "" {
		return ""
	}
	return "[" + b.index() + "]"
}
