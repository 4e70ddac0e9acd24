package config

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

func readService(s *section, dir string) *Service {
	kind := s.label
	_, known := UsualPorts[kind]
	switch {
	case known:
	case nearest(kind, []string{"postgres", "postgresql"}) != "":
		s.report(s.at, `rotatord knows PostgreSQL through Patroni; write service "patroni", or use checks and gates if Patroni does not run it`)
	default:
		s.report(s.at, fmt.Sprintf("there is no service %q; %s", kind, suggest(kind, slices.Sorted(maps.Keys(UsualPorts)))))
	}

	s.refuse("password", "settings hold no secrets; put it in a file, and give that file's path as password_file")
	s.refuse("token", "settings hold no secrets; put it in a file, and give that file's path as token_file")
	switch login := s.has("username") || s.has("password_file"); {
	case s.has("token_file") && known && kind != "etcd" && kind != "opensearch" && kind != "elasticsearch":
		s.reject("token_file", "works only for etcd, opensearch and elasticsearch; use username and password_file")
	case s.has("token_file") && login:
		s.reject("token_file", "cannot be combined with username or password_file; keep one way to log in")
	case login && !s.has("password"):
		s.require("username", `"rotatord"`)
		s.require("password_file", `"${credentials}/db"`)
	}
	return &Service{
		Kind:         kind,
		Port:         setting(s, "port", UsualPorts[kind], portNumber),
		TLS:          readTLS(s, dir),
		Timeout:      setting(s, "timeout", 5*time.Second, positiveDuration),
		Username:     setting(s, "username", "", nonEmpty),
		PasswordFile: secretPath(s, "password_file", dir),
		TokenFile:    secretPath(s, "token_file", dir),
	}
}

func readTLS(parent *section, dir string) (t *TLS) {
	parent.single("tls", "", func(s *section) {
		if s.has("cert_file") || s.has("key_file") {
			s.require("cert_file", `"client.pem"`)
			s.require("key_file", `"client-key.pem"`)
		}
		t = &TLS{
			CAFile:     secretPath(s, "ca_file", dir),
			CertFile:   secretPath(s, "cert_file", dir),
			KeyFile:    secretPath(s, "key_file", dir),
			ServerName: setting(s, "server_name", "", serverName),
		}
	})
	return t
}

func serverName(text string) (string, error) {
	if _, err := netip.ParseAddr(text); err != nil && !hostText.MatchString(text) {
		return "", errors.New(`this is not a host's name; write it like "db.internal", without a scheme or a port`)
	}
	return text, nil
}

func portNumber(text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is not a port; use a whole number from 1 to 65535", text)
	}
	return int(n), nil
}
