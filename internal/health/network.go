package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
)

// Go would take an empty host for this one, and find it healthy.
var errNoHost = errors.New("the address has no host; the member may have no private address yet")

func probeTCP(ctx context.Context, address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil || strings.Contains(address, "@") {
		return errors.New("tcp is not of the form host:port")
	}
	if host == "" {
		return errNoHost
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("connecting to %s: %w", address, reason(ctx, err))
	}
	_ = conn.Close() // it was accepted, which is all that is asked
	return nil
}
