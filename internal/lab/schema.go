package lab

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
)

// schemas stands between Terraform and a shared provider. It passes every call
// on but those for the schema, whose thousands of types cost both sides seconds
// at each command. Those it asks once, and cuts down to the types that the checkout names.
type schemas struct {
	root string

	mu      sync.Mutex
	named   map[string]bool
	answers map[string][]byte // by provider and method
}

func (s *schemas) server(provider, socket string) *http.Server {
	var grpc http.Protocols
	grpc.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: &grpc, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	quiet := log.New(io.Discard, "", 0) // tests kill Terraform in the middle of calls
	forward := &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "localhost"}) },
	}
	return &http.Server{Protocols: &grpc, ErrorLog: quiet, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if method := path.Base(r.URL.Path); method != "GetSchema" && method != "GetResourceIdentitySchemas" {
			forward.ServeHTTP(w, r)
			return
		}
		answer, err := s.answer(provider, r.URL.Path, transport)
		w.Header().Set("Content-Type", "application/grpc")
		if err != nil {
			w.Header().Set("Grpc-Status", "13")
			w.Header().Set("Grpc-Message", url.PathEscape(err.Error()))
			return
		}
		_, _ = w.Write(answer) // fails only if Terraform has gone
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
	})}
}

// frameHeader is the length of what gRPC puts before a message: a flag, and the message's length.
const frameHeader = 5

func (s *schemas) answer(provider, method string, transport http.RoundTripper) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if answer, known := s.answers[provider+method]; known {
		return answer, nil
	}
	if s.named == nil {
		if err := s.readNames(); err != nil {
			return nil, err
		}
	}
	response, err := (&http.Client{Transport: transport}).Post("http://localhost"+method, "application/grpc", bytes.NewReader(make([]byte, frameHeader)))
	if err != nil {
		return nil, err
	}
	whole, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil || len(whole) < frameHeader {
		return nil, fmt.Errorf("%s gave %d bytes: %w", method, len(whole), err)
	}
	message := s.cut(whole[frameHeader:])
	s.answers[provider+method] = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	return s.answers[provider+method], nil
}

var typeName = regexp.MustCompile(`aws_[a-z0-9_]+`)

func (s *schemas) readNames() error {
	s.named, s.answers = map[string]bool{}, map[string][]byte{}
	checkout := os.DirFS(s.root)
	read := func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(checkout, name)
		for _, found := range typeName.FindAll(text, -1) {
			s.named[string(found)] = true
		}
		return err
	}
	return errors.Join(fs.WalkDir(checkout, "e2e", read), fs.WalkDir(checkout, "examples", read), fs.WalkDir(checkout, "internal/adopt", read))
}

// cut drops the entries of a message's maps whose key is a type that nothing names.
func (s *schemas) cut(message []byte) (kept []byte) {
	for len(message) > 0 {
		_, kind, tag := protowire.ConsumeTag(message)
		_, _, length := protowire.ConsumeField(message)
		var key string
		if entry, _ := protowire.ConsumeBytes(message[tag:]); kind == protowire.BytesType && len(entry) > 0 {
			key, _ = protowire.ConsumeString(entry[1:])
		}
		if !strings.HasPrefix(key, "aws_") || s.named[key] {
			kept = append(kept, message[:length]...)
		}
		message = message[length:]
	}
	return kept
}
