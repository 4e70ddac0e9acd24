package cloud

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/rotatord/rotatord/internal/config"
)

// isolate hides the user's AWS set-up, and puts a config file of its own in its place.
func isolate(t testing.TB, endpoint, configFile string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_CONFIG_FILE", tempFile(t, configFile))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", tempFile(t, "[default]\naws_access_key_id = from-default\naws_secret_access_key = secret\n"))
	t.Setenv("AWS_ACCESS_KEY_ID", "from-environment")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ENDPOINT_URL", endpoint)
}

func tempFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// fakeSTS numbers the role sessions that it grants, each of which is about to
// expire. As the account it reports the key that signed the call.
func fakeSTS(t *testing.T) http.Handler {
	var sessions atomic.Int32
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.UserAgent(), "app/rotatord") {
			t.Errorf("User-Agent is %q", r.UserAgent())
		}
		_, key, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		key, _, _ = strings.Cut(key, "/")
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Account>%[2]s</Account><Credentials>
			<AccessKeyId>role-%[3]d-%[2]s</AccessKeyId><SecretAccessKey>role-secret</SecretAccessKey><SessionToken>token</SessionToken>
			<Expiration>%[4]s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			r.FormValue("Action"), key, sessions.Add(1), time.Now().Add(time.Minute).UTC().Format(time.RFC3339))
	})
}

const opsProfile = "[profile ops]\nregion = eu-west-1\naws_access_key_id = from-ops\naws_secret_access_key = ops-secret\n"

const roleARN = "arn:aws:iam::111122223333:role/rotate"

func load(t *testing.T, settings config.AWS) aws.Config {
	t.Helper()
	cfg, err := LoadConfig(t.Context(), settings)
	must(t, err)
	return cfg
}

func TestTheAWSBlockDecidesWhoActsWhere(t *testing.T) {
	for settings, want := range map[config.AWS]string{
		{Region: "us-east-2"}:                 "from-environment us-east-2",
		{Profile: "ops"}:                      "from-ops eu-west-1",
		{Profile: "ops", Region: "us-east-2"}: "from-ops us-east-2",
		{Profile: "ops", RoleARN: roleARN}:    "role-1-from-ops eu-west-1",
	} {
		server := httptest.NewServer(fakeSTS(t))
		t.Cleanup(server.Close)
		isolate(t, server.URL, opsProfile)
		key, region, err := New(load(t, settings)).Identity(t.Context())
		must(t, err)
		equal(t, fmt.Sprint(settings), key+" "+region, want)
	}
}

func TestLoadConfigNamesWhatIsMissing(t *testing.T) {
	isolate(t, "http://127.0.0.1", opsProfile)
	_, err := LoadConfig(t.Context(), config.AWS{})
	wantError(t, err, "no AWS region is set")
	_, err = LoadConfig(t.Context(), config.AWS{Profile: "opps"})
	wantError(t, err, "opps")
}

func TestFleetsShareAnHTTPClientUnlessTheyTrustOtherCertificates(t *testing.T) {
	server := httptest.NewTLSServer(fakeSTS(t))
	defer server.Close()
	bundle := tempFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	isolate(t, server.URL, opsProfile+"ca_bundle = "+bundle+"\n")

	plain, private := load(t, config.AWS{Region: "us-east-1"}), load(t, config.AWS{Profile: "ops"})
	equal(t, "shared across regions", plain.HTTPClient == load(t, config.AWS{Region: "us-east-2"}).HTTPClient, true)
	equal(t, "shared with one bundle", private.HTTPClient == load(t, config.AWS{Profile: "ops"}).HTTPClient, true)
	equal(t, "shared across bundles", plain.HTTPClient == private.HTTPClient, false)
	equal(t, "timeout", plain.HTTPClient.(*http.Client).Timeout, attemptTimeout)
	_, _, err := New(private).Identity(t.Context())
	must(t, err)
}

// BenchmarkIdleFleets reports what a fleet holds once a tick has used EC2 and SSM.
func BenchmarkIdleFleets(b *testing.B) {
	isolate(b, "http://127.0.0.1", "")
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	var clients []*Client
	before := heap()
	for b.Loop() {
		cfg, err := LoadConfig(b.Context(), config.AWS{Region: "us-east-1", RoleARN: roleARN})
		if err != nil {
			b.Fatal(err)
		}
		client := New(cfg)
		client.ec2()
		client.ssm()
		clients = append(clients, client)
	}
	b.ReportMetric(float64(heap()-before)/float64(len(clients)), "B/fleet")
	runtime.KeepAlive(clients)
}
