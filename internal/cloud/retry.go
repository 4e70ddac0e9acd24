package cloud

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/rotatord/rotatord/internal/clock"
)

const (
	// maxAttempts loses four calls in a billion when a fifth are throttled, and
	// rides out some twenty seconds without a network. AWS_MAX_ATTEMPTS overrides it.
	maxAttempts  = 12
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 5 * time.Second

	minGap = 10 * time.Millisecond
	// maxGap is four calls a second, just under the rate at which EC2 admits changes.
	maxGap = 250 * time.Millisecond

	// propagation is how long one part of AWS may take to learn what another has shown.
	propagation = 30 * time.Second
)

// adaptiveRetryer retries as the SDK does, and spaces out a client's calls
// while AWS throttles them.
//
// The SDK's own adaptive mode derives its limit from the recent call rate. A
// rotation mostly waits, so one throttled call would bring it down to a call
// every two seconds, also between a member's stop and its attach.
type adaptiveRetryer struct {
	*retry.Standard

	mu   sync.Mutex
	gap  time.Duration // between attempts; zero while nothing is throttled
	next time.Time     // the earliest start of the next attempt
}

func newRetryer() aws.Retryer {
	return &adaptiveRetryer{Standard: retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = maxAttempts
		o.Backoff = retry.BackoffDelayerFunc(backoff)
		// The default budget of retries runs dry under steady throttling, and
		// then fails calls at their first attempt.
		o.RateLimiter = ratelimit.None
	})}
}

func backoff(attempt int, _ error) (time.Duration, error) {
	limit := min(firstBackoff<<min(max(attempt-1, 0), maxAttempts), maxBackoff)
	return limit/2 + rand.N(limit/2), nil
}

// GetAttemptToken waits for the attempt's turn. The SDK reports how it went to
// the function that is returned.
func (r *adaptiveRetryer) GetAttemptToken(ctx context.Context) (func(error) error, error) {
	if err := clock.Sleep(ctx, r.reserve()); err != nil {
		return nil, err
	}
	return r.adapt, nil
}

func (r *adaptiveRetryer) reserve() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	wait := max(r.next.Sub(now), 0)
	r.next = now.Add(wait + r.gap)
	return wait
}

func (r *adaptiveRetryer) adapt(outcome error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case throttled(outcome):
		r.gap = min(max(2*r.gap, minGap), maxGap)
	case r.gap > minGap:
		r.gap = r.gap * 2 / 3
	default:
		r.gap = 0
	}
	return nil
}

func throttled(err error) bool {
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
}

// onlyUndone is for a call that must not take effect twice. One that was
// throttled or never connected surely did nothing, which cannot be said of one
// whose answer was lost.
type onlyUndone struct{ aws.RetryerV2 }

func (r onlyUndone) IsErrorRetryable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return (throttled(err) || ok && op.Op == "dial") && r.RetryerV2.IsErrorRetryable(err)
}

// outlastLag repeats a call for as long as one of these refusals may be due to
// lag. A change follows at once on the description that allowed it, and AWS may
// judge it by an older state.
func outlastLag(ctx context.Context, call func() error, codes ...string) error {
	deadline := time.Now().Add(propagation)
	for wait := firstPoll; ; wait = min(2*wait, maxPoll) {
		err := call()
		if !hasCode(err, codes...) || time.Now().After(deadline) {
			return err
		}
		if ended := clock.Sleep(ctx, wait); ended != nil {
			return fmt.Errorf("%w: %w", ended, err)
		}
	}
}

// dispensable is for a question that a run can do without, and so does not sit out an outage for.
func dispensable(o *ec2.Options) { o.RetryMaxAttempts = 3 }
