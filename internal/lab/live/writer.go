package live

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rotatord/rotatord/internal/lab/server"
)

// Pace is the least time from one attempt to write to the next, and so the shortest stall that can be seen.
const Pace = 50 * time.Millisecond

// patience is how long a cluster has to take one write at the start, and one at the end.
const patience = 4 * time.Minute

// store is what a Writer needs of a server.Cluster.
type store interface {
	Write(ctx context.Context, at server.Addresses, n int) error
	Read(ctx context.Context, address string) ([]int, error)
}

// Writer writes 0, 1, 2 and so on, each until it is acknowledged, and never again after that.
type Writer struct {
	store store
	at    func() server.Addresses
	next  int
}

// Tally is what a client saw during some work.
type Tally struct {
	Acknowledged int
	// Lost counts the acknowledged writes that some member lacks, those of earlier work too.
	Lost int
	// Stall is the longest time between two acknowledgements.
	Stall time.Duration
}

func (t Tally) String() string {
	return fmt.Sprintf("%d writes acknowledged, %d lost, longest stall %s", t.Acknowledged, t.Lost, t.Stall.Round(time.Millisecond))
}

// UnderWrites writes from before some work until after it, and then reads everything back from every member.
func (w *Writer) UnderWrites(ctx context.Context, work func() error) (Tally, error) {
	var (
		tally Tally
		last  time.Time
	)
	pace := time.NewTicker(Pace)
	defer pace.Stop()
	write := func(ctx context.Context) error {
		if err := w.write(ctx, pace.C); err != nil {
			return err
		}
		if tally.Acknowledged++; tally.Acknowledged > 1 {
			tally.Stall = max(tally.Stall, time.Since(last))
		}
		last = time.Now()
		return nil
	}
	// With a write at each end, no stall that touches the work goes uncounted.
	writeOne := func() error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return write(ctx)
	}

	if err := writeOne(); err != nil {
		return tally, err
	}
	err := meanwhile(ctx, work, func(ctx context.Context) {
		for write(ctx) == nil {
		}
	})
	if err == nil {
		err = writeOne()
	}
	if err == nil {
		tally.Lost, err = w.lost(ctx)
	}
	return tally, err
}

// meanwhile runs a loop for as long as some work takes, also if that is a test that ends early.
func meanwhile(ctx context.Context, work func() error, loop func(context.Context)) error {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		loop(ctx)
	}()
	defer func() {
		cancel()
		<-ended
	}()
	return work()
}

// write tries the next number until it is acknowledged, or ctx ends.
func (w *Writer) write(ctx context.Context, pace <-chan time.Time) (err error) {
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("write %d was not acknowledged: %w", w.next, errors.Join(ctx.Err(), err))
		case <-pace:
		}
		if err = w.store.Write(ctx, w.at(), w.next); err == nil {
			w.next++
			return nil
		}
	}
}

var errBehind = errors.New("it lacks a write")

// lost gives each member time to catch up, and then counts the numbers that any of them lacks.
func (w *Writer) lost(ctx context.Context) (int, error) {
	lost := map[int]bool{}
	for key, address := range w.at() {
		var lacking []int
		err := server.Await(ctx, func() error {
			held, err := w.store.Read(ctx, address)
			if lacking = missing(w.next, held); err == nil && len(lacking) > 0 {
				return errBehind
			}
			return err
		})
		if err != nil && !errors.Is(err, errBehind) {
			return 0, fmt.Errorf("reading back from %s: %w", key, err)
		}
		for _, n := range lacking {
			lost[n] = true
		}
	}
	return len(lost), ctx.Err()
}

// missing returns the numbers below a limit that are not among some.
func missing(limit int, held []int) (lacking []int) {
	has := make(map[int]bool, len(held))
	for _, n := range held {
		has[n] = true
	}
	for n := range limit {
		if !has[n] {
			lacking = append(lacking, n)
		}
	}
	return lacking
}
