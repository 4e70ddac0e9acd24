package cloud

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/google/go-cmp/cmp"
)

// fakeAWS answers the real SDK in memory, so that tests cover what goes over
// the wire and can still run on synctest's clock.
type fakeAWS struct {
	t       *testing.T
	actions actions

	mu    sync.Mutex
	calls []call
}

type actions map[string]func(call) answer

// call has a form for EC2 and load balancers, and a JSON body for SSM.
type call struct {
	action string
	form   url.Values
	body   []byte
}

// answer is a body, an error code, or a connection that breaks or is never made.
type answer struct {
	body, code        string
	lost, unreachable bool
}

func newFake(t *testing.T, a actions) (*Client, *fakeAWS) {
	fake := &fakeAWS{t: t, actions: a}
	return New(aws.Config{
		Region:       "eu-central-1",
		BaseEndpoint: aws.String("http://127.0.0.1"),
		Credentials:  credentials.NewStaticCredentialsProvider("testing", "testing", ""),
		HTTPClient:   fake,
		Retryer:      newRetryer,
	}), fake
}

func (f *fakeAWS) Do(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	c := call{body: body}
	_, target, isJSON := strings.Cut(req.Header.Get("X-Amz-Target"), ".")
	if c.action = target; !isJSON {
		if c.form, err = url.ParseQuery(string(body)); err != nil {
			return nil, err
		}
		c.action = c.form.Get("Action")
	}
	f.mu.Lock()
	f.calls = append(f.calls, c)
	f.mu.Unlock()

	a := answer{code: "UnexpectedCall"}
	if handle, ok := f.actions[c.action]; ok {
		a = handle(c)
	} else {
		f.t.Errorf("unexpected call of %s", c.action)
	}
	if a.lost {
		return nil, io.ErrUnexpectedEOF
	}
	if a.unreachable {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}

	w := httptest.NewRecorder()
	if a.code != "" {
		w.WriteHeader(http.StatusBadRequest)
	}
	switch isELB := c.form.Get("Version") == "2015-12-01"; {
	case isJSON && a.code != "":
		fmt.Fprintf(w, `{"__type":%q}`, a.code)
	case isJSON:
		fmt.Fprint(w, a.body)
	case isELB && a.code != "":
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code></Error></ErrorResponse>", a.code)
	case isELB:
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>", c.action, a.body)
	case a.code != "":
		fmt.Fprintf(w, "<Response><Errors><Error><Code>%s</Code></Error></Errors></Response>", a.code)
	default:
		fmt.Fprintf(w, "<%[1]sResponse>%[2]s</%[1]sResponse>", c.action, a.body)
	}
	return w.Result(), nil
}

func (f *fakeAWS) callsOf(action string) []call {
	f.mu.Lock()
	defer f.mu.Unlock()
	var found []call
	for _, c := range f.calls {
		if c.action == action {
			found = append(found, c)
		}
	}
	return found
}

// inTurn gives each answer once, and the last one from then on.
func inTurn(answers ...answer) func(call) answer {
	var mu sync.Mutex
	return func(call) answer {
		mu.Lock()
		defer mu.Unlock()
		next := answers[0]
		if len(answers) > 1 {
			answers = answers[1:]
		}
		return next
	}
}

func always(body string) func(call) answer { return inTurn(answer{body: body}) }
func refuse(code string) func(call) answer { return inTurn(answer{code: code}) }

func (c call) list(prefix string) []string {
	var values []string
	for i := 1; c.form.Has(fmt.Sprint(prefix, ".", i)); i++ {
		values = append(values, c.form.Get(fmt.Sprint(prefix, ".", i)))
	}
	return values
}

func (c call) filters() map[string][]string {
	byName := map[string][]string{}
	for i := 1; c.form.Has(fmt.Sprintf("Filter.%d.Name", i)); i++ {
		byName[c.form.Get(fmt.Sprintf("Filter.%d.Name", i))] = c.list(fmt.Sprintf("Filter.%d.Value", i))
	}
	return byName
}

func (c call) tags(prefix string) map[string]string {
	byKey := map[string]string{}
	for i := 1; c.form.Has(fmt.Sprint(prefix, ".", i, ".Key")); i++ {
		byKey[c.form.Get(fmt.Sprint(prefix, ".", i, ".Key"))] = c.form.Get(fmt.Sprint(prefix, ".", i, ".Value"))
	}
	return byKey
}

// tagSet takes keys and values in turn.
func tagSet(pairs ...string) string {
	var items string
	for pair := range slices.Chunk(pairs, 2) {
		items += fmt.Sprintf("<item><key>%s</key><value>%s</value></item>", pair[0], pair[1])
	}
	return "<tagSet>" + items + "</tagSet>"
}

func volumeSet(volumes ...string) answer {
	return answer{body: "<volumeSet>" + each("<item>%s</item>", volumes) + "</volumeSet>"}
}

func decode[T any](t *testing.T, c call) (v T) {
	t.Helper()
	must(t, json.Unmarshal(c.body, &v))
	return v
}

// each fills a format with every value.
func each(format string, values []string) string {
	var b strings.Builder
	for _, v := range values {
		fmt.Fprintf(&b, format, v)
	}
	return b.String()
}

func numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("%s-%04d", prefix, i)
	}
	return ids
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantError expects an error that mentions want, or no error if want is empty.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}
