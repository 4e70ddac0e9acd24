package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
)

// answerGrace is how long answers in flight may take once the runs have ended.
const answerGrace = 5 * time.Second

// listenForMonitoring returns nil if metrics are off.
func listenForMonitoring(address string) (net.Listener, error) {
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("metrics_listen: %w", err)
	}
	return listener, nil
}

func (d *daemon) monitoringServer() *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", d.metrics.Handler())
	// A fleet's trouble is for alerts. Whatever restarts an unhealthy daemon
	// would only interrupt the other fleets.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case d.current() == nil:
			http.Error(w, "starting", http.StatusServiceUnavailable)
		case d.open.Err() != nil:
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
	return &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
}

// serveHTTP serves until the function that it returns is called.
func (d *daemon) serveHTTP(server *http.Server, listener net.Listener) (stop func()) {
	requests, abandon := context.WithCancel(d.ctx)
	server.BaseContext = func(net.Listener) context.Context { return requests }
	server.ErrorLog = zap.NewStdLog(d.log)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			d.log.Error("no longer listening; restart the daemon", zap.Stringer("address", listener.Addr()), zap.Error(err))
		}
	}()
	return func() {
		// A preview is abandoned after the grace, and then gets as long again to
		// end its Terraform and remove its files.
		defer abandon()
		defer time.AfterFunc(answerGrace, abandon).Stop()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(d.ctx), 2*answerGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // Shutdown has closed the listener, which is all that could fail.
		}
	}
}
