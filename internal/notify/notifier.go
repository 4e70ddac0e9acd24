// Package notify tells Slack what happens to fleets.
//
// Events are queued and delivered in the background, so that Slack can neither
// delay a rotation nor fail it.
package notify

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/event"
)

// maxQueue bounds what an outage of Slack can pile up.
const maxQueue = 500

// Notifier posts events to Slack, in order.
type Notifier struct {
	log    *zap.Logger
	slack  *slackClient
	memory memories
	ctx    context.Context
	abort  context.CancelFunc

	mu    sync.Mutex
	queue []event.Event
	// idle is closed when the worker has emptied the queue, and nil while there is no worker.
	idle chan struct{}
}

// Option changes a Notifier.
type Option func(*Notifier)

// Remember keeps what has been said in a state_dir, so that a later process
// updates a rotation's message and does not repeat a refusal.
func Remember(stateDir string) Option {
	return func(n *Notifier) { n.memory.dir = filepath.Join(stateDir, "slack") }
}

// New returns a Notifier. It reads the secret's file anew for every post.
func New(settings config.Slack, log *zap.Logger, options ...Option) *Notifier {
	n := &Notifier{log: log, slack: newSlackClient(settings), memory: memories{byFleet: map[string]memory{}}}
	n.ctx, n.abort = context.WithCancel(context.Background())
	for _, option := range options {
		option(n)
	}
	return n
}

// Sink is an event.Sink.
func (n *Notifier) Sink(e event.Event) {
	if !matters(e, n.slack.threaded()) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.queue) == maxQueue {
		n.shed()
	}
	n.queue = append(n.queue, e)
	if n.idle == nil {
		n.idle = make(chan struct{})
		go n.work()
	}
}

// shed drops the oldest event, but news of trouble only if there is nothing else.
func (n *Notifier) shed() {
	victim := 0
	for i, e := range n.queue {
		if !urgent(e) {
			victim = i
			break
		}
	}
	n.log.Debug("Slack is too far behind; dropping an event", zap.String("fleet", n.queue[victim].Fleet))
	n.queue = append(n.queue[:victim], n.queue[victim+1:]...)
}

// Close waits until everything is delivered, or gives up when the context ends.
func (n *Notifier) Close(ctx context.Context) error {
	defer n.abort()
	n.mu.Lock()
	idle := n.idle
	n.mu.Unlock()
	if idle == nil {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		n.abort()
		<-idle
		return fmt.Errorf("some posts did not reach Slack: %w", ctx.Err())
	}
}

func (n *Notifier) work() {
	for {
		e, ok := n.take()
		if !ok {
			return
		}
		if err := n.tell(e); err != nil && n.ctx.Err() == nil {
			n.log.Warn("cannot post to Slack", zap.String("fleet", e.Fleet), zap.String("event", string(e.Kind)), zap.Error(err))
		}
	}
}

// take returns the next event, or retires the worker.
func (n *Notifier) take() (event.Event, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.queue) == 0 || n.ctx.Err() != nil {
		close(n.idle)
		n.queue, n.idle = nil, nil
		return event.Event{}, false
	}
	e := n.queue[0]
	n.queue = n.queue[1:]
	return e, true
}

// tell says what there is to say of an event. What could not be delivered is
// not remembered as said, so that the next tick tries again.
func (n *Notifier) tell(e event.Event) error {
	before := n.memory.load(e.Fleet)
	after, news := before.hear(e)
	var err error
	if news {
		if after.Thread, err = n.deliver(e, after.Thread); err != nil {
			before.Thread = after.Thread
			after = before
		}
	}
	if err := n.memory.save(e.Fleet, after); err != nil {
		n.log.Warn("cannot remember what Slack was told", zap.String("fleet", e.Fleet), zap.Error(err))
	}
	return err
}

// deliver posts an event, and returns the thread that later ones belong in.
func (n *Notifier) deliver(e event.Event, t thread) (thread, error) {
	if !n.slack.threaded() {
		return t, n.slack.webhook(n.ctx, report(e))
	}
	if e.Rotation == "" || e.Kind == event.NewImage {
		_, err := n.slack.post(n.ctx, report(e))
		return t, err
	}
	if t.Rotation == e.Rotation && e.Kind == event.Warning { // It says nothing of how the rotation stands.
		return t, n.slack.reply(n.ctx, t.Message, report(e), false)
	}
	if t.Rotation == e.Rotation {
		err := n.slack.update(n.ctx, t.Message, overview(e))
		if !gone(err) {
			// An edit notifies nobody, so trouble is also shown in the channel.
			if replyErr := n.slack.reply(n.ctx, t.Message, report(e), urgent(e)); replyErr != nil {
				return t, replyErr
			}
			return t, err
		}
	}
	posted, err := n.slack.post(n.ctx, overview(e))
	if err != nil {
		return t, err
	}
	return thread{Rotation: e.Rotation, Message: posted}, n.slack.reply(n.ctx, posted, report(e), false)
}
