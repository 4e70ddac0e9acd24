package lab

import (
	"cmp"
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/rotatord/rotatord/internal/lab/proxy"
)

// Region is the default region of every cloud.
const Region = "us-east-1"

const dummyKey = "testing"

// Toolchain chooses what runs a configuration. The zero value is Terraform with AWS6.
type Toolchain struct {
	Binary   Binary
	Provider Provider
}

// Cloud is an empty account of its own behind a recording proxy, and the
// environment in which programs reach that account and nothing else.
type Cloud struct {
	Proxy   *proxy.Proxy
	URL     string // of the proxy
	Account string
	Dir     string // scratch space
	Binary  Binary
	Env     []string // the whole environment of its programs; append to add to it

	AWS aws.Config // for clients of other services
	EC2 *ec2.Client
	SSM *ssm.Client
	S3  *s3.Client

	lab    *Lab
	server *httptest.Server
	names  atomic.Int64
	// provider starts the AWS provider, which Terraform knows as providerName.
	provider, providerName string

	mu        sync.Mutex
	processes []*Process
}

// NewCloud returns a new cloud. It costs no process.
func (l *Lab) NewCloud(tools Toolchain) (*Cloud, error) {
	n := l.clouds.Add(1)
	c := &Cloud{
		Account: strconv.FormatInt(100_000_000_000+n, 10),
		Dir:     filepath.Join(l.Dir, strconv.FormatInt(n, 10)),
		Binary:  cmp.Or(tools.Binary, Terraform),
		lab:     l,
	}
	home := filepath.Join(c.Dir, "home")
	cliConfig, err := c.installTools(home, cmp.Or(tools.Provider, AWS6))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(WriteFile(filepath.Join(home, "cli.tfrc"), cliConfig), os.Mkdir(filepath.Join(c.Dir, "tmp"), 0o700)); err != nil {
		return nil, err
	}

	policy, err := l.Policy("rotate")
	if err != nil {
		return nil, err
	}
	c.Proxy = proxy.New(l.url, c.Account, policy)
	c.server = httptest.NewServer(c.Proxy)
	c.URL = c.server.URL
	c.Env = c.environment(home)
	c.AWS = aws.Config{
		Region:       Region,
		BaseEndpoint: aws.String(c.URL),
		HTTPClient:   c.server.Client(),
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: dummyKey, SecretAccessKey: dummyKey}, nil
		}),
	}
	c.EC2, c.SSM = ec2.NewFromConfig(c.AWS), ssm.NewFromConfig(c.AWS)
	c.S3 = s3.NewFromConfig(c.AWS, func(o *s3.Options) { o.UsePathStyle = true })
	return c, nil
}

// Policy reads a policy of deploy/iam: "rotate" or "read-only".
func (l *Lab) Policy(name string) (proxy.Policy, error) {
	return proxy.ReadPolicy(filepath.Join(l.Root, "deploy", "iam", name+".json"))
}

// environment takes nothing from the user's own, so no credential, profile or
// configuration file of theirs is within reach.
func (c *Cloud) environment(home string) []string {
	return []string{
		"PATH=" + filepath.Join(home, "bin") + ":/usr/local/bin:/usr/bin:/bin",
		"HOME=" + home,
		"TMPDIR=" + filepath.Join(c.Dir, "tmp"),

		"AWS_ENDPOINT_URL=" + c.URL,
		"AWS_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=" + dummyKey,
		"AWS_SECRET_ACCESS_KEY=" + dummyKey,
		"AWS_CONFIG_FILE=" + filepath.Join(home, ".aws", "config"),
		"AWS_SHARED_CREDENTIALS_FILE=" + filepath.Join(home, ".aws", "credentials"),
		"AWS_EC2_METADATA_DISABLED=true",

		// Whatever is not bound for loopback goes to the proxy, which refuses it.
		"HTTP_PROXY=" + c.URL,
		"HTTPS_PROXY=" + c.URL,
		"NO_PROXY=127.0.0.1,localhost",

		"TF_CLI_CONFIG_FILE=" + filepath.Join(home, "cli.tfrc"),
		"CHECKPOINT_DISABLE=1",

		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=lab", "GIT_AUTHOR_EMAIL=lab@example.com",
		"GIT_COMMITTER_NAME=lab", "GIT_COMMITTER_EMAIL=lab@example.com",
	}
}

// Close kills the cloud's processes, stops its proxy and removes its scratch space.
func (c *Cloud) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.processes {
		p.Kill()
	}
	// Not Close, which would wait for calls that a hook still blocks.
	return errors.Join(c.server.Config.Close(), os.RemoveAll(c.Dir))
}

// unique returns a name that no other resource of the lab has.
func (c *Cloud) unique(kind string) string {
	return kind + "-" + c.Account + "-" + strconv.FormatInt(c.names.Add(1), 10)
}
