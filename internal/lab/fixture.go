package lab

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"
)

// PlaceholderAMI stands in a fixture for the AMI that its fleet starts on.
const PlaceholderAMI = "ami-0123456789abcdef0"

// CopyFixture copies a folder of the checkout to dir, with ami for PlaceholderAMI.
func (l *Lab) CopyFixture(fixture, dir, ami string) error {
	source := os.DirFS(filepath.Join(l.Root, fixture))
	return fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("fixture %s: %w", fixture, err)
		case entry.IsDir() && (entry.Name() == ".terraform" || entry.Name() == ".rotatord"):
			return fs.SkipDir
		case entry.IsDir(), strings.Contains(entry.Name(), ".tfstate"), entry.Name() == ".terraform.lock.hcl":
			// Somebody may have run the example in place, even against a real account.
			return nil
		}
		text, err := fs.ReadFile(source, path)
		if err != nil {
			return err
		}
		return WriteFile(filepath.Join(dir, path), strings.ReplaceAll(string(text), PlaceholderAMI, ami))
	})
}

// WriteFile writes a file and the folders above it. Text that starts with #! is made executable.
func WriteFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if !strings.HasPrefix(text, "#!") {
		return os.WriteFile(path, []byte(text), 0o644)
	}
	// A child forked meanwhile would hold the file open, and running it would fail as busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(text), 0o755)
}

// MergeHCL merges a snippet into an HCL file. An attribute replaces the one of its
// name. A block is merged into the first of its type whose labels start with its own,
// so `fleet { ... }` finds `fleet "db"`; without such a block it is added.
func MergeHCL(path, snippet string) error {
	patch, diags := hclwrite.ParseConfig([]byte(snippet+"\n"), "snippet", hcl.InitialPos)
	if diags.HasErrors() {
		return diags
	}
	return editHCL(path, func(file *hclwrite.Body) { merge(file, patch.Body()) })
}

func editHCL(path string, edit func(file *hclwrite.Body)) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	file, diags := hclwrite.ParseConfig(text, path, hcl.InitialPos)
	if diags.HasErrors() {
		return diags
	}
	edit(file.Body())
	return os.WriteFile(path, file.Bytes(), 0o644)
}

func merge(into, patch *hclwrite.Body) {
	for name, attribute := range patch.Attributes() {
		into.SetAttributeRaw(name, attribute.Expr().BuildTokens(nil))
	}
	for _, block := range patch.Blocks() {
		labels := block.Labels()
		blocks := into.Blocks()
		n := slices.IndexFunc(blocks, func(b *hclwrite.Block) bool {
			return b.Type() == block.Type() && len(b.Labels()) >= len(labels) && slices.Equal(b.Labels()[:len(labels)], labels)
		})
		if n >= 0 {
			merge(blocks[n].Body(), block.Body())
		} else {
			merge(into.AppendNewBlock(block.Type(), labels).Body(), block.Body())
		}
	}
}
