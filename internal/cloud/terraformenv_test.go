package cloud

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"

	"github.com/rotatord/rotatord/internal/config"
)

// asTerraform takes on Terraform's environment, and loads what the SDK inside
// the provider would.
func asTerraform(t *testing.T, settings config.AWS, own aws.Config) (cfg aws.Config, release func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	env, release, err := TerraformEnv(ctx, settings, own)
	cancel() // an apply outlives the signal that ends a run's context
	must(t, err)
	t.Cleanup(release)
	for _, entry := range env {
		if strings.Contains(entry, "secret") {
			t.Errorf("the environment holds %s", entry)
		}
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	cfg, err = awsconfig.LoadDefaultConfig(t.Context())
	must(t, err)
	return cfg, release
}

func keyOf(t *testing.T, cfg aws.Config) string {
	t.Helper()
	creds, err := cfg.Credentials.Retrieve(t.Context())
	must(t, err)
	return creds.AccessKeyID
}

func TestTerraformActsAsTheSDKDoes(t *testing.T) {
	for name, c := range map[string]struct {
		settings config.AWS
		want     []string // the region, then the keys of two calls
	}{
		"region":  {config.AWS{Region: "us-east-2"}, []string{"us-east-2", "from-environment", "from-environment"}},
		"profile": {config.AWS{Profile: "ops"}, []string{"eu-west-1", "from-ops", "from-ops"}},
		"a role that expires": {
			config.AWS{Region: "us-east-2", RoleARN: roleARN},
			[]string{"us-east-2", "role-1-from-environment", "role-2-from-environment"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(fakeSTS(t))
			defer server.Close()
			isolate(t, server.URL, opsProfile)
			cfg, _ := asTerraform(t, c.settings, load(t, c.settings))
			equal(t, "region and keys", []string{cfg.Region, keyOf(t, cfg), keyOf(t, cfg)}, c.want)
		})
	}
}

func TestReleaseLeavesNothingBehind(t *testing.T) {
	isolate(t, "http://127.0.0.1", opsProfile)
	settings := config.AWS{Profile: "ops"}
	_, release := asTerraform(t, settings, load(t, settings))
	release()
	if _, err := os.Stat(os.Getenv("AWS_CONFIG_FILE")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the config file is still there: %v", err)
	}
	if resp, err := http.Get(os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")); err == nil {
		t.Errorf("the endpoint still answers %s", resp.Status)
		must(t, resp.Body.Close())
	}
}

func TestTheEndpointWantsItsToken(t *testing.T) {
	endpoint := credentialsEndpoint{token: "right", source: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{}, errors.New("the session has expired")
	})}
	for token, want := range map[string]string{"": "missing or wrong", "wrong": "missing or wrong", "right": "the session has expired"} {
		req, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		req.Header.Set("Authorization", token)
		endpoint.ServeHTTP(w, req)
		body, err := io.ReadAll(w.Body)
		must(t, err)
		if w.Code == http.StatusOK || !strings.Contains(string(body), want) {
			t.Errorf("token %q got %d %s", token, w.Code, body)
		}
	}
}

func TestTerraformKeepsTheUsersProfilesWithoutTheirKeys(t *testing.T) {
	const file = `[default]
ca_bundle = /other.pem
AWS_SECRET_ACCESS_KEY = one
[profile ops] # the fleet's
role_arn = arn
use_fips_endpoint = true
# aws_session_token = two
[profile state]
sso_session = corp`
	equal(t, "file", withTerraformProfile(file, "ops", "eu-west-1"), `[default]
ca_bundle = /other.pem
[profile ops] # the fleet's
role_arn = arn
use_fips_endpoint = true
[profile state]
sso_session = corp
[profile rotatord-terraform]
region = eu-west-1
use_fips_endpoint = true
`)
}
