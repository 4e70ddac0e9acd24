package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"time"

	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// reattach sends a command to the shared provider that has its credentials, if there is one.
const reattach = `shared=%s/reattach-"$AWS_ACCESS_KEY_ID-$AWS_REGION$AWS_PROFILE"
[ "$1" = init ] || [ ! -e "$shared" ] || { read -r TF_REATTACH_PROVIDERS <"$shared"; export TF_REATTACH_PROVIDERS; }
`

// ShareProviders starts one provider for the role's commands and one for a test's
// own. Most of a command's time is otherwise spent starting one and reading its
// schema. One process cannot serve two provider blocks that differ.
func (c *Cloud) ShareProviders(ctx context.Context) error {
	return errors.Join(c.shareProvider(ctx, dummyKey), c.shareProvider(ctx, proxy.HandKey))
}

// reattachment is what a provider prints when it is started with -debug.
type reattachment struct {
	Protocol        string
	ProtocolVersion int
	Pid             int
	Test            bool
	Addr            struct{ Network, String string }
}

func (c *Cloud) shareProvider(ctx context.Context, key string) error {
	cmd := c.Command(c.Dir, c.provider, "-debug")
	cmd.Env = append(cmd.Env, "AWS_ACCESS_KEY_ID="+key)
	p, err := c.Start(ctx, cmd)
	if err != nil {
		return err
	}
	r, err := awaitReattachment(p)
	if err != nil {
		return err
	}
	listener, err := net.Listen("unix", filepath.Join(c.Dir, key+".sock"))
	if err != nil {
		return err
	}
	server := c.lab.schemas.server(filepath.Base(c.provider), r.Addr.String)
	go func() { _ = server.Serve(listener) }() // until it is closed
	go func() { <-p.Exited(); _ = server.Close() }()

	r.Addr.String = listener.Addr().String()
	text, err := json.Marshal(map[string]reattachment{c.providerName: r})
	return errors.Join(err, WriteFile(filepath.Join(c.Dir, "reattach-"+key+"-"+Region), string(text)+"\n"))
}

var announcement = regexp.MustCompile(`TF_REATTACH_PROVIDERS='\{"[^"]*":(.*)\}'`)

func awaitReattachment(p *Process) (r reattachment, err error) {
	for {
		if found := announcement.FindStringSubmatch(p.Output()); found != nil {
			return r, json.Unmarshal([]byte(found[1]), &r)
		}
		select {
		case <-p.Exited():
			return r, fmt.Errorf("the shared provider ended before it listened: %s", p.Output())
		case <-time.After(100 * time.Millisecond):
		}
	}
}
