package mongodb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/auth"
)

// The server's error codes.
const (
	unauthorized       = 13
	notWritablePrimary = 10107
)

var errAnonymous = errors.New("the server wants credentials, and the service block has none")

// call is a command, and a pointer to where its answer goes, if that matters.
type call struct {
	command bson.D
	answer  any
}

func ask[Answer any](name string, answer *Answer) call {
	return call{bson.D{{Key: name, Value: 1}}, answer}
}

// run makes calls as the user.
func (d *Driver) run(ctx context.Context, hostPort string, timeout time.Duration, calls ...call) error {
	var user *options.Credential
	if d.access.Username != "" {
		user = &options.Credential{AuthSource: "admin", Username: d.access.Username, Password: d.access.Password}
	}
	err := d.runAs(ctx, user, hostPort, timeout, calls...)
	// A certificate may be no more than what TLS asks for, so it names a user only once the server wants one.
	if tls := d.access.TLS; errors.Is(err, errAnonymous) && tls != nil && (len(tls.Certificates) > 0 || tls.GetClientCertificate != nil) {
		return d.runAs(ctx, &options.Credential{AuthMechanism: auth.MongoDBX509}, hostPort, timeout, calls...)
	}
	return err
}

// runAs makes calls on the one server at hostPort, whatever its state, and hangs up.
func (d *Driver) runAs(ctx context.Context, user *options.Credential, hostPort string, timeout time.Duration, calls ...call) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s", timeout))
	defer cancel()
	// Left alone, the client tries to connect until the deadline, and then keeps only the text of the cause.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	failed := func(e *event.ServerHeartbeatFailedEvent) {
		if !errors.Is(e.Failure, context.Canceled) { // The client gave that one up itself, and tries again.
			fail(e.Failure)
		}
	}
	settings := options.Client().SetHosts([]string{hostPort}).SetDirect(true).SetAppName("rotatord").
		SetTLSConfig(d.access.TLS).SetDisableOCSPEndpointCheck(true).
		SetServerMonitoringMode(options.ServerMonitoringModePoll).
		SetServerMonitor(&event.ServerMonitor{ServerHeartbeatFailed: failed})
	settings.Auth = user
	client, err := mongo.Connect(settings)
	if err != nil {
		return fmt.Errorf("%s: %w", hostPort, err)
	}
	defer func() { _ = client.Disconnect(ctx) }() // It closes every connection, even if ctx has ended.

	for _, c := range calls {
		result := client.Database("admin").RunCommand(ctx, c.command)
		if err = result.Err(); err == nil && c.answer != nil {
			err = result.Decode(c.answer)
		}
		if err == nil {
			continue
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return fmt.Errorf("%s on %s: %w", c.command[0].Key, hostPort, explain(err, user))
	}
	return nil
}

func explain(err error, user *options.Credential) error {
	refusal, unauthenticated := errors.AsType[*auth.Error](err)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return fmt.Errorf("it hangs up; are the port and the tls block right? (%w)", err)
	case unauthenticated && !mongo.IsNetworkError(err):
		return fmt.Errorf("the credentials are refused: %w", refusal)
	case hasCode(err, unauthorized) && user == nil:
		return errAnonymous
	case hasCode(err, unauthorized): // The server's own words repeat the whole command, with a signature.
		return errors.New("the user is not authorized; it needs the role clusterManager")
	}
	return err
}

func hasCode(err error, code int) bool {
	refusal, ok := errors.AsType[mongo.CommandError](err)
	return ok && refusal.HasErrorCode(code)
}
