package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// conn is a kmsg.Requestor that asks one broker, where a kgo.Client would ask whichever it likes.
type conn struct {
	client   *kgo.Client
	hostPort string
	timeout  time.Duration
	speaks   []kmsg.ApiVersionsResponseApiKey
	// metadata is what the broker said on connecting. It has no topics.
	metadata *kmsg.MetadataResponse
}

// Request implements kmsg.Requestor.
func (c *conn) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	timeout := c.timeout
	if r, ok := request.(kmsg.TimeoutRequest); ok {
		timeout += time.Duration(r.Timeout()) * time.Millisecond
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s", timeout))
	defer cancel()
	response, err := c.client.SeedBrokers()[0].Request(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("asking %s for %s: %w", c.hostPort, kmsg.NameForKey(request.Key()), cmp.Or(context.Cause(ctx), err))
	}
	return response, nil
}

func (c *conn) supports(key kmsg.Key, version int16) bool {
	return slices.ContainsFunc(c.speaks, func(k kmsg.ApiVersionsResponseApiKey) bool {
		return k.ApiKey == key.Int16() && k.MaxVersion >= version
	})
}

func (c *conn) close() { c.client.Close() }

var (
	errLogin     = errors.New("the broker refuses the username or the password")
	errMechanism = errors.New("the broker offers neither SCRAM nor, over TLS, PLAIN")
)

// connect tries each mechanism on a connection of its own: a broker hangs up
// after a failure, and may offer one for which this user has no password.
func (d *Driver) connect(ctx context.Context, hostPort string) (*conn, error) {
	switch {
	case d.access.Token != "":
		return nil, errors.New("kafka takes a username and a password, and no token")
	case d.access.Username == "":
		return d.open(ctx, hostPort)
	}
	hashed := scram.Auth{User: d.access.Username, Pass: d.access.Password}
	mechanisms := []sasl.Mechanism{hashed.AsSha512Mechanism(), hashed.AsSha256Mechanism()}
	if d.access.TLS != nil {
		mechanisms = append(mechanisms, plain.Auth{User: d.access.Username, Pass: d.access.Password}.AsMechanism())
	}
	failure, first := errMechanism, int(d.mechanism.Load())
	for i := range mechanisms {
		i = (first + i) % len(mechanisms)
		c, err := d.open(ctx, hostPort, kgo.SASL(mechanisms[i]))
		switch {
		case err == nil:
			d.mechanism.Store(int32(i))
			return c, nil
		case errors.Is(err, kerr.SaslAuthenticationFailed):
			failure = errLogin
		case errors.Is(err, io.EOF):
			if errors.Is(failure, errMechanism) {
				failure = fmt.Errorf("the broker hangs up; are the username, the password and tls right? (%w)", err)
			}
		case errors.Is(err, kerr.IllegalSaslState):
			return nil, fmt.Errorf("%s takes no login: leave out username, or set the port of a SASL listener", hostPort)
		case !errors.Is(err, kerr.UnsupportedSaslMechanism):
			return nil, err
		}
	}
	return nil, failure
}

func (d *Driver) open(ctx context.Context, hostPort string, options ...kgo.Opt) (*conn, error) {
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(hostPort), kgo.ClientID("rotatord"), kgo.DisableClientMetrics(), kgo.DialTLSConfig(d.access.TLS),
		// The most that kgo allows. Request has the limit that counts.
		kgo.RequestTimeoutOverhead(15*time.Minute),
	)...)
	if err != nil {
		return nil, err
	}
	c := &conn{client: client, hostPort: hostPort, timeout: d.access.Timeout}
	if err := c.greet(ctx); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) greet(ctx context.Context) error {
	hello := kmsg.NewPtrApiVersionsRequest()
	hello.ClientSoftwareName, hello.ClientSoftwareVersion = "rotatord", "1"
	versions, err := hello.RequestWith(ctx, c)
	if err == nil {
		err = kerr.ErrorForCode(versions.ErrorCode)
	}
	if err != nil {
		return err
	}
	// Before version 4, to ask about a topic may create it.
	if c.speaks = versions.ApiKeys; !c.supports(kmsg.Metadata, 4) {
		return fmt.Errorf("%s is a controller's listener, or a broker older than 0.11: set the port of the brokers' clients", c.hostPort)
	}
	c.metadata, err = (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, c)
	return err
}

// addresses returns those of a host, or none if it cannot be looked up.
func (d *Driver) addresses(ctx context.Context, host string) []string {
	if net.ParseIP(host) != nil {
		return []string{host}
	}
	found, _ := d.lookUp(ctx, host) // Each caller can do without.
	return found
}
