package journal

import "errors"

// ErrTorn means that a saved document is damaged.
var ErrTorn = errors.New("is damaged")
