package config

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rotatord/rotatord/internal/slice"
)

const bom = "\uFEFF"

// TLS names the files of a TLS client. Without CAFile, the system's authorities count.
type TLS struct {
	CAFile, CertFile, KeyFile string
	ServerName                string
}

// Load reads the files as they are now, so that a renewed certificate needs no restart. A nil TLS gives nil.
func (t *TLS) Load() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	c := &tls.Config{ServerName: t.ServerName}
	if t.CAFile != "" {
		pem, err := readText(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no certificate in PEM form", t.CAFile)
		}
	}
	if t.CertFile != "" {
		cert, err := t.keyPair()
		if err != nil {
			return nil, err
		}
		c.Certificates = []tls.Certificate{cert}
	}
	return c, nil
}

func (t *TLS) keyPair() (tls.Certificate, error) {
	cert, err := readText(t.CertFile)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("cert_file: %w", err)
	}
	key, err := readText(t.KeyFile)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("key_file: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	switch {
	case err == nil:
		return pair, nil
	case bytes.Contains(key, []byte("ENCRYPTED")):
		return pair, fmt.Errorf("key_file: %s needs a passphrase; save the key without one, with `openssl pkey`", t.KeyFile)
	}
	return pair, fmt.Errorf("cert_file %s with key_file %s: %w", t.CertFile, t.KeyFile, err)
}

// ReadSecret returns the one line of a file. Spaces count, since a password may
// end in one. No error quotes the secret.
func ReadSecret(file string) (string, error) {
	text, err := readText(file)
	if err != nil {
		return "", err
	}
	lines := slice.Filter(strings.FieldsFunc(string(text), func(r rune) bool { return r == '\r' || r == '\n' }),
		func(line string) bool { return strings.TrimSpace(line) != "" })
	if len(lines) != 1 || !utf8.ValidString(lines[0]) || strings.ContainsFunc(lines[0], unicode.IsControl) {
		return "", fmt.Errorf("%s has to hold one line of UTF-8 text, with the secret and nothing else", file)
	}
	return lines[0], nil
}

// readText drops every byte order mark: in a bundle that was joined from several
// files, each would hide the certificate after it.
func readText(file string) ([]byte, error) {
	if strings.HasPrefix(file, noCredentials) {
		return nil, fmt.Errorf("%s is one of systemd's credentials, which only the service has; go through the daemon, or set CREDENTIALS_DIRECTORY", file)
	}
	text, err := os.ReadFile(file)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s is UTF-16 or not text; save it as UTF-8", file)
	}
	return bytes.ReplaceAll(text, []byte(bom), nil), err
}
