package journal

import (
	"errors"
	"fmt"
)

// ErrTorn means that a saved document is damaged.
var ErrTorn = errors.New("is damaged")

// ErrConflict is a Backend's answer to a write whose condition does not hold.
var ErrConflict = errors.New("was changed by another process")

// ErrLeaseLost is why a lease's context ends when another host may take over,
// and why a former holder's writes fail.
var ErrLeaseLost = errors.New("the lease on the Terraform state was lost")

// NewerError means that a later release wrote a document. It is left as it is.
type NewerError struct {
	Path   string
	Format int
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("%s has format %d, and this rotatord knows none beyond %d; it was left as it is: upgrade rotatord on this host",
		e.Path, e.Format, Format)
}

// BusyError means that another process works on the same Terraform state.
type BusyError struct{ Holder string }

func (e *BusyError) Error() string {
	return "another run holds this Terraform state: " + e.Holder
}
