package proxy

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
)

// request is a call with what it takes to send it upstream, now or later.
type request struct {
	Call
	method, uri string
	header      http.Header
	body        []byte
}

// with returns a query-protocol request of the same caller with other parameters.
func (r request) with(params url.Values) request {
	params.Set("Version", r.Params.Get("Version"))
	r.Params, r.Action, r.body = params, params.Get("Action"), []byte(params.Encode())
	return r
}

type response struct {
	status int
	header http.Header
	body   []byte
}

func (r response) ok() bool { return r.status/100 == 2 }

var errorCode = regexp.MustCompile(`<Code>([^<]+)</Code>|"__type": ?"([^"]+)"`)

func (r response) errorCode() string {
	if r.status < http.StatusBadRequest {
		return ""
	}
	if m := errorCode.FindSubmatch(r.body); m != nil {
		return string(m[1]) + string(m[2])
	}
	return http.StatusText(r.status)
}

func (r response) write(w http.ResponseWriter, method string) {
	for name, values := range r.header {
		w.Header()[name] = values
	}
	if method != http.MethodHead {
		w.Header().Set("Content-Length", strconv.Itoa(len(r.body)))
	}
	w.Header().Del("Connection")
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // A killed caller reads no answer.
}

// forward sends the request upstream. It goes on when the caller hangs up:
// what AWS has received, it does.
func (p *Proxy) forward(r request) response {
	resp, err := p.send(r)
	if err != nil {
		return Error{http.StatusBadGateway, "LabUpstreamFailed", err.Error()}.answer(r)
	}
	return resp
}

func (p *Proxy) send(r request) (response, error) {
	out, err := http.NewRequestWithContext(context.Background(), r.method, p.upstream+r.uri, bytes.NewReader(r.body))
	if err != nil {
		return response{}, err
	}
	out.Header = r.header.Clone()
	out.Header.Set("X-Moto-Account-Id", p.account)
	out.Header.Del("Expect")
	resp, err := p.transport.RoundTrip(out)
	if err != nil {
		return response{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	return response{resp.StatusCode, resp.Header, body}, err
}

// Error is an error as AWS reports it.
type Error struct {
	Status        int
	Code, Message string
}

// NoCapacity is EC2's answer when a zone has run out of an instance type.
// The provider retries it silently.
var NoCapacity = Error{http.StatusInternalServerError, "InsufficientInstanceCapacity", "We currently do not have sufficient capacity in the Availability Zone you requested."}

func badRequest(code, message string) *Error { return &Error{http.StatusBadRequest, code, message} }

func throttled(service string) Error {
	switch service {
	case "ec2":
		return Error{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."}
	case "s3":
		return Error{http.StatusServiceUnavailable, "SlowDown", "Please reduce your request rate."}
	case "ssm":
		return Error{http.StatusBadRequest, "ThrottlingException", "Rate exceeded"}
	}
	return Error{http.StatusBadRequest, "Throttling", "Rate exceeded"}
}

// answer encodes the error in the protocol of the request's service.
func (e Error) answer(r request) response {
	if r.header.Get("X-Amz-Target") != "" {
		return jsonResponse(e.Status, map[string]string{"__type": e.Code, "message": e.Message})
	}
	body := fmt.Sprintf("<Error><Code>%s</Code><Message>%s</Message></Error>", e.Code, html.EscapeString(e.Message))
	switch r.Service {
	case "s3":
	case "ec2":
		body = "<Response><Errors>" + body + "</Errors></Response>"
	default:
		body = "<ErrorResponse>" + body + "</ErrorResponse>"
	}
	return xmlResponse(e.Status, body)
}

func xmlResponse(status int, body string) response {
	return response{status, http.Header{"Content-Type": {"text/xml"}}, []byte(body)}
}

func jsonResponse[T any](status int, value T) response {
	body, err := json.Marshal(value)
	if err != nil {
		return response{status: http.StatusInternalServerError, body: []byte(err.Error())}
	}
	return response{status, http.Header{"Content-Type": {"application/x-amz-json-1.1"}}, body}
}

// node is an XML element. Answers are edited as trees so that whatever the
// proxy does not know about passes through.
type node struct {
	XMLName  xml.Name
	Text     string  `xml:",chardata"`
	Children []*node `xml:",any"`
}

// tree parses the body; one that is not XML gives an empty tree.
func (r response) tree() *node {
	root := new(node)
	if xml.Unmarshal(r.body, root) != nil {
		return new(node)
	}
	return root
}

func (r response) edited(edit func(root *node)) response {
	root := r.tree()
	edit(root)
	if body, err := xml.Marshal(root); err == nil {
		r.body = body
	}
	return r
}

// all returns the descendants at a path of element names.
func (n *node) all(path ...string) []*node {
	if len(path) == 0 {
		return []*node{n}
	}
	var found []*node
	for _, child := range n.Children {
		if child.XMLName.Local == path[0] {
			found = append(found, child.all(path[1:]...)...)
		}
	}
	return found
}

func (n *node) get(path ...string) string {
	if found := n.all(path...); len(found) > 0 {
		return found[0].Text
	}
	return ""
}

func (n *node) set(text string, path ...string) {
	for _, found := range n.all(path...) {
		found.Text = text
	}
}

func (n *node) drop(unwanted func(child *node) bool) {
	n.Children = slices.DeleteFunc(n.Children, unwanted)
}

func leaf(name, text string) *node { return &node{XMLName: xml.Name{Local: name}, Text: text} }
