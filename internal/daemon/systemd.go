package daemon

import (
	"fmt"
	"strings"
	"time"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
)

const (
	beatEvery = 5 * time.Second
	// stopExtension is asked for with every beat while runs wind down, so that
	// systemd kills a daemon that hangs but never an apply that is merely slow.
	stopExtension = 2 * time.Minute
)

// systemd tells the service manager how things stand. Without one it does nothing.
type systemd struct{ log *zap.Logger }

func (s systemd) send(lines ...string) {
	if _, err := sd.SdNotify(false, strings.Join(lines, "\n")); err != nil {
		s.log.Warn("cannot notify systemd", zap.Error(err))
	}
}

func (s systemd) ready(status string) { s.send(sd.SdNotifyReady, "STATUS="+status) }

func (s systemd) reloading() { s.send(sd.SdNotifyReloading, sd.SdNotifyMonotonicUsec()) }

func (s systemd) stopping(status string) { s.send(sd.SdNotifyStopping, "STATUS="+status, extension()) }

func extension() string { return fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d", stopExtension.Microseconds()) }

// keepAlive feeds the watchdog and keeps the status line current, until the
// function that it returns is called.
func (s systemd) keepAlive(status func() string, stopping <-chan struct{}) (stop func()) {
	every := beatEvery
	watchdog, err := sd.SdWatchdogEnabled(false)
	if err != nil {
		s.log.Warn("cannot read systemd's watchdog settings", zap.Error(err))
	}
	if watchdog > 0 {
		every = min(every, watchdog/2)
	}
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for beats := time.Tick(every); ; {
			select {
			case <-quit:
				return
			case <-beats:
			}
			lines := []string{"STATUS=" + status()}
			if watchdog > 0 {
				lines = append(lines, sd.SdNotifyWatchdog)
			}
			select {
			case <-stopping:
				lines = append(lines, extension())
			default:
			}
			s.send(lines...)
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}

// summary is the line that `systemctl status` shows. It takes the daemon's and
// the queue's locks, so that a deadlock in either starves the watchdog.
func (d *daemon) summary() string {
	line := fmt.Sprintf("Fleets: %d", len(d.current().Fleets))
	if d.open.Err() != nil {
		line = "Stopping"
	}
	if running := d.queue.inside(); len(running) > 0 {
		line += "; running: " + strings.Join(running, ", ")
	}
	return line
}
