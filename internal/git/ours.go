package git

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/rotatord/rotatord/internal/disk"
	"github.com/rotatord/rotatord/internal/tfvars"
)

// madeFolder holds a record of each commit that rotatord made in a checkout.
// Commits are known by their id: one that a person has amended is theirs.
const madeFolder = "made"

// keepRecords is how long a record outlives the need to push its commit.
const keepRecords = time.Hour

func (c *checkout) remember(commit string, ch change) error {
	record, err := json.Marshal(ch)
	if err != nil {
		return err
	}
	return writeDurably(c.own(madeFolder, commit), record)
}

func (c *checkout) recall(commit string) (ch change, ours bool) {
	record, err := os.ReadFile(c.own(madeFolder, commit))
	ours = err == nil && json.Unmarshal(record, &ch) == nil
	return ch, ours
}

// forgetOld may be called only while nothing waits to be pushed. What it fails
// to remove does no harm.
func (c *checkout) forgetOld() {
	records, _ := os.ReadDir(c.own(madeFolder))
	for _, record := range records {
		if info, err := record.Info(); err == nil && time.Since(info.ModTime()) > keepRecords {
			_ = os.Remove(c.own(madeFolder, record.Name()))
		}
	}
}

// onlyOurs reports whether nothing but rotatord's commits lead from one commit to another.
func (c *checkout) onlyOurs(ctx context.Context, from, to string) bool {
	commits, err := c.between(ctx, from, to)
	return err == nil && !slices.ContainsFunc(commits, func(commit string) bool {
		_, ours := c.recall(commit)
		return !ours
	})
}

// pushedUnawares reports whether the remote has its values from a push of this
// checkout that seemed to fail. An urgent change that came later supersedes it.
func (c *checkout) pushedUnawares(ctx context.Context, remote string, later change, values tfvars.Values) bool {
	commits, err := c.between(ctx, c.head, remote)
	return err == nil && slices.ContainsFunc(commits, func(commit string) bool {
		ch, ours := c.recall(commit)
		return ours && ch.file() == later.file() && ch.To.Equal(values)
	})
}

func writeDurably(path string, content []byte) error {
	if err := renameio.WriteFile(path, content, 0o666, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	return disk.Sync(filepath.Dir(path))
}
