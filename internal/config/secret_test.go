package config

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func fileOf(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReadSecret(t *testing.T) {
	for text, want := range map[string]string{
		"hunter2": "hunter2", "hunter2\n": "hunter2", "\ufeffhunter2\r\n": "hunter2", "\nhunter2\n \n": "hunter2", " hünter 2 \n": " hünter 2 ",
	} {
		if got, err := ReadSecret(fileOf(t, text)); err != nil || got != want {
			t.Errorf("%q gives %q and %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"": "one line", " \n": "one line", "user\nhunter2\n": "one line", "hunter2\xe9": "UTF-8", "\xff\xfeh\x00u\x00": "UTF-16",
	} {
		if _, err := ReadSecret(fileOf(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func TestLoadingTLS(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	der, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	fromWindows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	cert, key := encode("CERTIFICATE", server.Certificate().Raw), encode("PRIVATE KEY", der)
	certFile, keyFile, both := fileOf(t, cert), fileOf(t, key), fileOf(t, fromWindows(key)+fromWindows(cert))

	for _, files := range []TLS{{certFile, certFile, keyFile, "example.com"}, {both, both, both, "example.com"}} {
		c, err := files.Load()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := c.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: c.RootCAs, DNSName: c.ServerName}); err != nil {
			t.Error(err)
		}
	}
	if c, err := (*TLS)(nil).Load(); c != nil || err != nil {
		t.Errorf("no tls block gives %v and %v", c, err)
	}
	if c, err := new(TLS).Load(); err != nil || c.RootCAs != nil {
		t.Errorf("an empty tls block gives %v and %v", c, err)
	}

	for want, files := range map[string]TLS{
		"ca_file: open":          {CAFile: certFile + ".absent"},
		"holds no certificate":   {CAFile: keyFile},
		"only the service has":   {CAFile: "${credentials}/ca"},
		"cert_file: open":        {CertFile: certFile + ".absent", KeyFile: keyFile},
		"key_file: open":         {CertFile: certFile, KeyFile: keyFile + ".absent"},
		"may have been switched": {CertFile: keyFile, KeyFile: certFile},
		"needs a passphrase":     {CertFile: certFile, KeyFile: fileOf(t, encode("ENCRYPTED PRIVATE KEY", []byte("sealed")))},
	} {
		if _, err := files.Load(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
