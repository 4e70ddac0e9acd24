package journal

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
)

// Format is the newest version of the documents that this release knows.
const Format = 2

// writeAttempts bounds how often a write starts over because another came first.
const writeAttempts = 10

// envelope wraps every document.
type envelope struct {
	Format int `json:"format"`
	// Revision is random. S3 derives versions from content, so without it a
	// stale condition would hold again whenever a document repeats itself.
	Revision string          `json:"revision"`
	Data     json.RawMessage `json:"data"`
}

// document is the place of one value in a backend.
type document[T any] struct {
	backend Backend
	name    string
	// beyondFirst tells the values that readers of the first format would get wrong.
	beyondFirst func(T) bool
}

// snapshot is a document as one read found it.
type snapshot[T any] struct {
	value   T // zero if the document is missing or torn
	content []byte
	version Version
}

func (d document[T]) path() string { return d.backend.Path(d.name) }

// read returns content and version with ErrTorn too.
func (d document[T]) read(ctx context.Context) (snapshot[T], error) {
	content, version, err := d.backend.Get(ctx, d.name)
	if err != nil {
		return snapshot[T]{}, fmt.Errorf("reading %s: %w", d.path(), err)
	}
	found := snapshot[T]{content: content, version: version}
	if version != "" {
		found.value, err = decode[T](d.path(), content)
	}
	return found, err
}

// write replaces the given version of the document.
func (d document[T]) write(ctx context.Context, value T, replaces Version) error {
	format := 1
	if d.beyondFirst != nil && d.beyondFirst(value) {
		format = Format
	}
	content, err := encode(value, format)
	if err == nil {
		err = put(ctx, d.backend, d.name, content, replaces)
	}
	if err != nil {
		return fmt.Errorf("saving %s: %w", d.path(), err)
	}
	return nil
}

// update writes what change makes of the saved value. A torn document counts
// as missing, once its bytes are safe elsewhere.
func (d document[T]) update(ctx context.Context, change func(T) T) error {
	for attempt := 1; ; attempt++ {
		found, err := d.read(ctx)
		if errors.Is(err, ErrTorn) {
			err = d.keepAside(ctx, found.content)
		}
		if err != nil {
			return err
		}
		// The order is what fences off a former holder. If the lease is still
		// ours after the read, whatever a successor writes voids our condition.
		if err := verifyLease(ctx); err != nil {
			return fmt.Errorf("not saving %s: %w", d.path(), err)
		}
		err = d.write(ctx, change(found.value), found.version)
		if !errors.Is(err, ErrConflict) || attempt == writeAttempts {
			return err
		}
	}
}

func (d document[T]) set(ctx context.Context, value T) error {
	return d.update(ctx, func(T) T { return value })
}

func (d document[T]) keepAside(ctx context.Context, damaged []byte) error {
	sum := sha256.Sum256(damaged)
	name := fmt.Sprintf("%s.damaged-%x", d.name, sum[:6])
	// The name follows from the content, so a conflict means that it is kept already.
	if err := d.backend.Put(ctx, name, damaged, ""); err != nil && !errors.Is(err, ErrConflict) {
		return fmt.Errorf("keeping a copy of the damaged %s: %w", d.path(), err)
	}
	return nil
}

// put recognises a write that succeeded although its answer was lost. A client
// that retries turns such a write into a conflict with itself.
func put(ctx context.Context, b Backend, name string, content []byte, replaces Version) error {
	err := b.Put(ctx, name, content, replaces)
	if err == nil || errors.Is(err, errNotDurable) {
		return err
	}
	if found, _, getErr := b.Get(ctx, name); getErr == nil && bytes.Equal(found, content) {
		return nil
	}
	return err
}

func encode[T any](value T, format int) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	content, err := json.MarshalIndent(envelope{Format: format, Revision: rand.Text(), Data: data}, "", "  ")
	return append(content, '\n'), err
}

func decode[T any](path string, content []byte) (T, error) {
	var (
		e           envelope
		value, zero T
	)
	err := json.Unmarshal(content, &e)
	switch {
	case e.Format > Format: // before err: a later envelope may have another shape
		return zero, &NewerError{Path: path, Format: e.Format}
	case err != nil:
	case e.Format < 1 || e.Data == nil:
		err = errors.New("it lacks format or data")
	default:
		err = json.Unmarshal(e.Data, &value)
	}
	if err != nil {
		return zero, fmt.Errorf("%s %w: %w", path, ErrTorn, err)
	}
	return value, nil
}
