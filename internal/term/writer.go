package term

import (
	"io"
	"sync"
)

// Writer is a writer whose destination can be changed for a while.
type Writer struct {
	mu sync.Mutex
	to io.Writer
}

// NewWriter returns a Writer with its usual destination.
func NewWriter(to io.Writer) *Writer { return &Writer{to: to} }

func (w *Writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}

// Divert sends what is written elsewhere, until restore is called.
func (w *Writer) Divert(to io.Writer) (restore func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.to
	w.to = to
	return func() { w.Divert(before) }
}
