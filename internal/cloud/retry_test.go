package cloud

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// Times in these tests are synctest's, so they count only what the client waits.

func TestAFifthThrottledNeitherFailsNorCrawls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dice := rand.New(rand.NewPCG(1, 2))
		client, _ := newFake(t, actions{"StopInstances": func(call) answer {
			if dice.IntN(5) == 0 {
				return answer{code: "RequestLimitExceeded"}
			}
			return answer{}
		}})
		const bursts, calls = 200, 10
		var waited time.Duration
		for range bursts {
			time.Sleep(time.Minute) // an apply
			start := time.Now()
			for range calls {
				must(t, client.Stop(t.Context(), []string{"i-1"}))
			}
			waited += time.Since(start)
		}
		if mean := waited / (bursts * calls); mean > 30*time.Millisecond {
			t.Errorf("a call waits %s on average", mean)
		}
	})
}

func TestCallsSlowDownToWhatEC2Admits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var admitted time.Time
		var throttled atomic.Int32
		client, _ := newFake(t, actions{"StopInstances": func(call) answer {
			mu.Lock()
			defer mu.Unlock()
			if time.Since(admitted) < time.Second/5 {
				throttled.Add(1)
				return answer{code: "RequestLimitExceeded"}
			}
			admitted = time.Now()
			return answer{}
		}})
		const calls = 100
		var wg sync.WaitGroup
		for range calls {
			wg.Go(func() { wantError(t, client.Stop(t.Context(), []string{"i-1"}), "") })
		}
		wg.Wait()
		if n := throttled.Load(); n > 2*calls {
			t.Errorf("%d attempts were throttled", n)
		}
	})
}

func TestRetriesEnd(t *testing.T) {
	for code, attempts := range map[string]int{"RequestLimitExceeded": maxAttempts, "UnauthorizedOperation": 1} {
		synctest.Test(t, func(t *testing.T) {
			client, fake := newFake(t, actions{"StartInstances": refuse(code)})
			wantError(t, client.Start(t.Context(), []string{"i-1"}), code)
			equal(t, "attempts at "+code, len(fake.calls), attempts)
		})
	}
}
