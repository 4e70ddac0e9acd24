// Package eventlog writes a rotation's events to a log, alike for the daemon and the commands.
package eventlog

import (
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
)

// Write logs an event under its kind, with the fields that it has.
func Write(log *zap.Logger, e event.Event) {
	entry := log.Check(level(e), string(e.Kind))
	if entry == nil {
		return
	}
	var fields []zap.Field
	for _, field := range []zap.Field{
		zap.String("fleet", e.Fleet), zap.String("rotation", e.Rotation), zap.String("by", e.By),
		zap.String("purpose", string(e.Purpose)), zap.String("target", e.Target),
		zap.String("step", string(e.Step)), zap.String("outcome", string(e.Outcome)),
		zap.String("message", e.Message), zap.String("next", e.Next),
	} {
		if field.String != "" {
			fields = append(fields, field)
		}
	}
	if n := e.Notice; n != nil {
		fields = append(fields, zap.String("member", n.Member), zap.String("instance", n.Instance), zap.String("code", n.Code), zap.Time("not_before", n.NotBefore))
	}
	if e.Batch > 0 {
		fields = append(fields, zap.Int("batch", e.Batch))
	}
	if len(e.Members) > 0 {
		keys := make([]string, len(e.Members))
		for i, m := range e.Members {
			keys[i] = m.Key
		}
		fields = append(fields, zap.Strings("members", keys))
	}
	if e.Took > 0 {
		fields = append(fields, zap.Duration("took", e.Took.Round(time.Millisecond)))
	}
	if len(e.Findings) > 0 {
		fields = append(fields, zap.Stringers("findings", e.Findings))
	}
	if len(e.Situation) > 0 {
		fields = append(fields, zap.Strings("situation", e.Situation))
	}
	entry.Write(fields...)
}

// level keeps what every tick may repeat out of the usual log.
func level(e event.Event) zapcore.Level {
	switch {
	case e.Outcome == journal.UpToDate, e.Outcome == journal.Busy, e.Kind == event.StepStarted:
		return zap.DebugLevel
	case e.Outcome == journal.Failed, e.Outcome == journal.Halted, e.Outcome == journal.RolledBack, e.Urgent:
		return zap.ErrorLevel
	case e.Outcome == journal.Refused, e.Kind == event.Warning, e.Kind == event.BatchFailed, e.Kind == event.Scheduled:
		return zap.WarnLevel
	}
	return zap.InfoLevel
}
