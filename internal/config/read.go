package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

var (
	bucketName = matching(`[A-Za-z0-9][A-Za-z0-9._-]+`, "a bucket's name; leave out s3://, and put a path in prefix")
	regionName = matching(`[a-z]+(-[a-z]+)+-\d+`, `a region, such as "eu-central-1"`)
	kmsKey     = matching(`(arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:(key|alias)/|alias/)[\w/-]+|[0-9a-f-]{36}|mrk-[0-9a-f]{32}`, `a KMS key; give its ARN, as in "arn:aws:kms:REGION:ACCOUNT:key/ID"`)
	roleARN    = matching(`arn:aws[a-z-]*:iam::\d{12}:role/\S+`, `a role, such as "arn:aws:iam::123456789012:role/rotatord"`)
)

func (c *Config) read(s *section) {
	c.StateDir = setting(s, "state_dir", filepath.Join(c.Dir, ".rotatord"), pathFrom(c.Dir))
	c.MetricsListen = setting(s, "metrics_listen", "", listenAddress)
	c.MaxParallel = setting(s, "max_parallel", 4, atLeast(1))
	s.single("slack", "", func(s *section) { c.Slack = readSlack(s, c.Dir) })
	s.single("store", "s3", func(s *section) { c.Store = readStore(s) })

	s.requireBlock("fleet", `fleet "NAME" { … }, or run "rotatord adopt"`)
	claims := &claims{names: map[string]int{}, variables: map[string][]claim{}}
	s.each("fleet", "db", func(s *section) { c.Fleets = append(c.Fleets, readFleet(s, c.Dir, claims)) })
}

func readSlack(s *section, dir string) *Slack {
	s.requireOne("webhook_url_file", "token_file")
	if s.has("token_file") {
		s.require("channel", `"C0123456789"`)
	} else if s.has("webhook_url_file") && s.has("channel") {
		s.reject("channel", "a webhook always posts to its own channel; remove this, or use token_file")
	}
	return &Slack{
		WebhookURLFile: secretPath(s, "webhook_url_file", dir),
		TokenFile:      secretPath(s, "token_file", dir),
		Channel:        setting(s, "channel", "", nonEmpty),
		APIURL:         setting(s, "api_url", "", httpURL),
	}
}

// noCredentials starts the path of a credential outside the service.
const noCredentials = "${credentials}"

var secretLike = regexp.MustCompile(`://|^xox|-----BEGIN|^(?i:bearer|basic|apikey) `)

// secretPath reads the path of a file that may be one of systemd's credentials.
// Outside the service, where there are none, "${credentials}" stays in the path:
// the settings still load, and an attempt to open the file shows the cause.
func secretPath(s *section, name, dir string) string {
	if expr := s.expr(name); expr != nil {
		return secretPathOf(s, name, expr, dir)
	}
	return ""
}

func secretPathOf(s *section, name string, expr hclsyntax.Expression, dir string) string {
	parts := templateParts(expr)
	if len(parts) == 0 || hcl.ExprAsKeyword(parts[0]) != "credentials" {
		path, _ := parseExpr(s, name, expr, func(text string) (string, error) {
			if secretLike.MatchString(text) {
				return "", errors.New("this looks like the secret itself; put it in a file, and give that file's path")
			}
			return pathFrom(dir)(text)
		})
		return path
	}
	if rest, ok := parts[len(parts)-1].(*hclsyntax.LiteralValueExpr); ok && len(parts) == 2 && rest.Val.Type() == cty.String {
		if file, ok := strings.CutPrefix(rest.Val.AsString(), "/"); ok && filepath.IsLocal(file) {
			return filepath.Join(cmp.Or(os.Getenv("CREDENTIALS_DIRECTORY"), noCredentials), file)
		}
	}
	s.report(expr.Range(), name+`: write "${credentials}/NAME", with the name that LoadCredential= gives the file`)
	return ""
}

func readStore(s *section) *S3Store {
	if s.label != "s3" {
		s.report(s.at, fmt.Sprintf(`there is no store %q; use store "s3", or leave the block out to keep files in state_dir`, s.label))
	}
	s.require("bucket", `"ops"`)
	key := setting(s, "kms_key_id", "", kmsKey)
	encrypt := setting(s, "encrypt", key != "", boolean)
	if key != "" && !encrypt {
		s.reject("encrypt", "is false, but kms_key_id asks for encryption; remove one of them")
	}
	return &S3Store{
		Bucket:       setting(s, "bucket", "", bucketName),
		Prefix:       setting(s, "prefix", "", anyText),
		UsePathStyle: setting(s, "use_path_style", false, boolean),
		Lease:        setting(s, "lease", time.Minute, durationFrom(time.Second)),
		AWS:          readAWS(s),
		Encrypt:      encrypt,
		KMSKeyID:     key,
	}
}

func readAWS(parent *section) (a AWS) {
	parent.single("aws", "", func(s *section) {
		a = AWS{
			Region:  setting(s, "region", "", regionName),
			Profile: setting(s, "profile", "", nonEmpty),
			RoleARN: setting(s, "role_arn", "", roleARN),
		}
	})
	return a
}

// pathFrom makes paths absolute, starting at dir.
func pathFrom(dir string) parser[string] {
	return func(text string) (string, error) {
		if strings.HasPrefix(text, "~/") {
			return "", errors.New("~ is not expanded, since the daemon has another home than you; write the path out")
		}
		if _, err := nonEmpty(text); err != nil {
			return "", err
		}
		if filepath.IsAbs(text) {
			return filepath.Clean(text), nil
		}
		return filepath.Join(dir, text), nil
	}
}

func listenAddress(text string) (string, error) {
	if _, port, err := net.SplitHostPort(text); text != "" && (err != nil || !isPort(port)) {
		return "", fmt.Errorf(`%q is not HOST:PORT, such as "127.0.0.1:9464"`, text)
	}
	return text, nil
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// httpURL does not repeat a faulty URL, which may hold a password.
func httpURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.Port() != "" && !isPort(u.Port()) {
		return "", errors.New("this is not a URL; write http://HOST:PORT/PATH, or the same with https")
	}
	return text, nil
}
