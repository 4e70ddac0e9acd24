package control

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/journal"
	"github.com/rotatord/rotatord/internal/rotation"
)

const maxOrderBytes = 4 << 20

type peerKey struct{}

// NewServer returns the server to run on a Socket.
func NewServer(s Service) *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /v1/daemon", answer(func(call) (Info, error) { return s.Info(), nil }))
	mux.Handle("GET /v1/fleets/{fleet}/status", answer(func(c call) (Status, error) {
		return s.Status(c.Context(), c.fleet())
	}))
	mux.Handle("GET /v1/fleets/{fleet}/check", answer(func(c call) ([]guard.Finding, error) {
		return list(s.Check(c.Context(), c.fleet()))
	}))
	mux.Handle("GET /v1/fleets/{fleet}/history", answer(func(c call) ([]journal.Entry, error) {
		return list(s.History(c.Context(), c.fleet()))
	}))
	mux.Handle("GET /v1/fleets/{fleet}/snapshots", answer(func(c call) ([]rotation.Set, error) {
		return list(s.Snapshots(c.Context(), c.fleet()))
	}))
	mux.Handle("POST /v1/fleets/{fleet}/preview", answer(func(c call) (rotation.Preview, error) {
		order, err := c.order()
		if err != nil {
			return rotation.Preview{}, err
		}
		return s.Preview(c.Context(), c.fleet(), order.Request(c.by()))
	}))
	mux.Handle("POST /v1/fleets/{fleet}/wishes/pause", answer(func(c call) (struct{}, error) {
		return struct{}{}, s.Pause(c.Context(), c.fleet(), c.by())
	}))
	for _, verb := range []rotation.Verb{rotation.Resume, rotation.Cancel, rotation.Rollback} {
		mux.Handle("POST /v1/fleets/{fleet}/wishes/"+string(verb), answer(func(c call) (struct{}, error) {
			return struct{}{}, s.Ask(c.Context(), c.fleet(), verb, c.by())
		}))
	}
	mux.HandleFunc("POST /v1/fleets/{fleet}/run", func(w http.ResponseWriter, r *http.Request) { run(s, w, call{r}) })

	return &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, conn)
		},
	}
}

// call is a request to one of the routes.
type call struct{ *http.Request }

func (c call) fleet() string { return c.PathValue("fleet") }

func (c call) by() string {
	conn, _ := c.Context().Value(peerKey{}).(net.Conn)
	return peerName(conn)
}

func (c call) order() (Order, error) {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, c.Body, maxOrderBytes))
	// A newer client's limit, passed over in silence, would rotate more than was asked.
	decoder.DisallowUnknownFields()
	var order Order
	if err := decoder.Decode(&order); err != nil {
		return Order{}, &Error{Usage: true, Message: "the daemon cannot read the request: " + err.Error()}
	}
	if fault := order.fault(); fault != "" {
		return Order{}, &Error{Usage: true, Message: fault}
	}
	return order, nil
}

func answer[Result any](handle func(call) (Result, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(call{r})
		if err != nil {
			fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // Only a client that has left makes this fail.
	}
}

// list has an empty answer written as [], since a script cannot loop over null.
func list[T any](items []T, err error) ([]T, error) { return append([]T{}, items...), err }

func fail(w http.ResponseWriter, err error) {
	reply, status := Error{Message: err.Error()}, http.StatusInternalServerError
	if blamesRequest(err) {
		reply.Usage, status = true, http.StatusBadRequest
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // Only a client that has left makes this fail.
}

func blamesRequest(err error) bool {
	if _, ok := errors.AsType[*rotation.UsageError](err); ok {
		return true
	}
	own, ok := errors.AsType[*Error](err)
	return ok && own.Usage
}

// run streams a run's events as JSON lines. Returning early leaves the run going.
func run(s Service, w http.ResponseWriter, c call) {
	order, err := c.order()
	if err != nil {
		fail(w, err)
		return
	}
	events := &backlog{more: make(chan struct{}, 1)}
	if err := s.Start(c.fleet(), order, c.by(), events.add); err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/jsonl")
	encoder, response := json.NewEncoder(w), http.NewResponseController(w)
	for response.Flush() == nil {
		select {
		case <-c.Context().Done():
			return
		case <-events.more:
		}
		for _, e := range events.take() {
			if encoder.Encode(e) != nil || e.Kind == event.Ended {
				return
			}
		}
	}
}

// maxBacklog bounds what is kept for a client that has stalled or left.
const maxBacklog = 4096

// backlog stands between a rotation, which must not wait, and a client.
type backlog struct {
	mu     sync.Mutex
	events []event.Event
	more   chan struct{}
}

func (b *backlog) add(e event.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.events) == maxBacklog {
		b.events = b.events[1:]
	}
	b.events = append(b.events, e)
	select {
	case b.more <- struct{}{}:
	default:
	}
}

func (b *backlog) take() []event.Event {
	b.mu.Lock()
	defer b.mu.Unlock()
	events := b.events
	b.events = nil
	return events
}
