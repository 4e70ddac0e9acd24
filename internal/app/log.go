package app

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
)

// LogEvents returns a sink that logs each event whole, as --json would write it.
func LogEvents(log *zap.Logger) event.Sink {
	return func(e event.Event) { log.Log(severity(e), string(e.Kind), zap.Reflect("event", e)) }
}

func severity(e event.Event) zapcore.Level {
	switch e.Outcome {
	case journal.Failed, journal.Halted, journal.RolledBack:
		return zap.ErrorLevel
	case journal.Refused:
		return zap.WarnLevel
	}
	if e.Kind == event.Warning || e.Kind == event.BatchFailed {
		return zap.WarnLevel
	}
	return zap.InfoLevel
}
