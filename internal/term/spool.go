package term

import (
	"io"
	"sync"
)

// Spool is a writer that never blocks and never fails. A rotation must not
// stall, with a member down, because of Ctrl-S or a pager that nobody scrolls.
type Spool struct {
	out io.Writer

	mu      sync.Mutex
	idle    *sync.Cond
	queued  []byte
	writing bool
}

// NewSpool returns a Spool that passes everything on to out, in order.
func NewSpool(out io.Writer) *Spool {
	s := &Spool{out: out}
	s.idle = sync.NewCond(&s.mu)
	return s
}

func (s *Spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued = append(s.queued, p...)
	if !s.writing {
		s.writing = true
		go s.drain()
	}
	return len(p), nil
}

func (s *Spool) drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queued) > 0 {
		next := s.queued
		s.queued = nil
		s.mu.Unlock()
		_, _ = s.out.Write(next) // the reader has left, and the rotation goes on without one
		s.mu.Lock()
	}
	s.writing = false
	s.idle.Broadcast()
}

// Flush returns once everything has been passed on.
func (s *Spool) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.writing {
		s.idle.Wait()
	}
}

func (s *Spool) behind() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writing
}
