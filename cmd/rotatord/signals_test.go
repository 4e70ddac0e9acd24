package main

import (
	"os"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestEscalate(t *testing.T) {
	for _, c := range []struct {
		signals []os.Signal
		want    []string
	}{
		{nil, nil},
		{[]os.Signal{syscall.SIGTERM}, []string{"stop"}},
		{[]os.Signal{os.Interrupt, os.Interrupt, os.Interrupt}, []string{"stop", "abort"}},
		{[]os.Signal{syscall.SIGHUP, syscall.SIGHUP}, []string{"stop"}},
		{[]os.Signal{syscall.SIGHUP, syscall.SIGTERM}, []string{"stop", "abort"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			signals := make(chan os.Signal, len(c.signals))
			for _, s := range c.signals {
				signals <- s
			}
			var got []string
			go escalate(t.Context(), signals, func() { got = append(got, "stop") }, func() { got = append(got, "abort") })
			synctest.Wait()
			if !slices.Equal(got, c.want) {
				t.Errorf("%v: got %v, want %v", c.signals, got, c.want)
			}
		})
	}
}
