package child

import (
	"io"
	"os"
	"sync"
	"time"
)

// longestDrain bounds the wait for output that something in the background keeps open.
const longestDrain = 30 * time.Second

// outputs reads a child's streams. With the pipes of os/exec, Wait would wait
// for every grandchild that holds one, and those are killed only after it.
type outputs struct {
	readEnds, writeEnds []*os.File
	readers             sync.WaitGroup
}

func (o *outputs) pipeTo(read func(io.Reader)) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	o.readEnds, o.writeEnds = append(o.readEnds, r), append(o.writeEnds, w)
	o.readers.Go(func() {
		read(r)
		// A reader that stopped early must not block the child.
		_, _ = io.Copy(io.Discard, r)
		_ = r.Close()
	})
	return w, nil
}

func (o *outputs) drain(patience time.Duration) {
	for i, w := range o.writeEnds {
		_ = w.Close()
		_ = o.readEnds[i].SetReadDeadline(time.Now().Add(patience)) // fails if it is read and closed already
	}
	o.readers.Wait()
}
