package server

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rotatord/rotatord/internal/lab"
)

// Tool returns the path of a file that scripts/tools.sh has installed with a set.
func Tool(set string, path ...string) (string, error) {
	root, err := lab.Root()
	if err != nil {
		return "", err
	}
	file := filepath.Join(root, ".tools", set, filepath.Join(path...))
	if _, err := os.Stat(file); err != nil {
		return "", fmt.Errorf("a pinned server is missing; run `scripts/tools.sh %s`: %w", set, err)
	}
	return file, nil
}

// Await tries until there is no error, and gives the last one if a few minutes or ctx end first.
func Await(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(4 * time.Minute)
	for {
		err := try()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
}
