// Package disk makes writes durable.
package disk

import (
	"errors"
	"os"
)

// Sync makes a file, or the names in a folder, survive a power cut.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
