package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Caller is the program that made a call, told by its User-Agent.
type Caller string

// The callers. Harness is everybody who is neither of the others.
const (
	Terraform Caller = "terraform"
	Rotatord  Caller = "rotatord"
	Harness   Caller = "harness"
)

// Call is one request to AWS and its result.
type Call struct {
	Time    time.Time // when it arrived
	Caller  Caller
	Service string // the signing name, which is also IAM's prefix: "ec2", "elasticloadbalancing"
	Action  string // "StopInstances", "PutObject"
	Region  string
	// AccessKey is the id of the credentials that signed it.
	AccessKey string
	// Params are in the query protocol's flat form for JSON services too:
	// "InstanceId.1", "Parameters.commands.1". S3 calls have "Bucket" and "Key".
	Params url.Values
	Status int    // HTTP status; zero until answered
	Error  string // AWS's error code, if it failed

	role, key string // that it passes to an instance; that encrypts a volume of it
}

// OK reports whether the call has succeeded.
func (c Call) OK() bool { return c.Status >= 200 && c.Status < 300 }

// List returns the values of the parameters name.1, name.2 and so on.
func (c Call) List(name string) []string { return c.each(name + ".%d") }

func (c Call) each(format string) []string {
	var values []string
	for i := 1; c.Params.Has(fmt.Sprintf(format, i)); i++ {
		values = append(values, c.Params.Get(fmt.Sprintf(format, i)))
	}
	return values
}

// Mentions reports whether some parameter has the value, such as an instance id.
func (c Call) Mentions(value string) bool {
	for _, values := range c.Params {
		if slices.Contains(values, value) {
			return true
		}
	}
	return false
}

// Mutates reports whether the call is of a kind that changes something.
func (c Call) Mutates() bool { return !c.IsDryRun() && !c.reads() }

func (c Call) reads() bool {
	verbs := []string{"Describe", "Get", "List", "Head", "AssumeRole"}
	return slices.ContainsFunc(verbs, func(verb string) bool { return strings.HasPrefix(c.Action, verb) })
}

// IsDryRun reports whether the call only asks if it would be allowed.
func (c Call) IsDryRun() bool { return c.Params.Get("DryRun") == "true" }

var resourceID = regexp.MustCompile(`^(i|vol|ami|snap)-[0-9a-f]+$`)

// String names the caller, the action, the ids involved and the error.
func (c Call) String() string {
	var ids []string
	for _, values := range c.Params {
		if resourceID.MatchString(values[0]) {
			ids = append(ids, values[0])
		}
	}
	slices.Sort(ids)
	words := slices.Concat([]string{string(c.Caller), c.Service + ":" + c.Action}, ids, []string{c.Error})
	return strings.TrimSpace(strings.Join(words, " "))
}

// Calls is a record of calls in order of arrival.
type Calls []Call

// Where returns the calls that match.
func (cs Calls) Where(match Match) Calls {
	return slices.DeleteFunc(slices.Clone(cs), func(c Call) bool { return !match(c) })
}

// Actions returns the name of each call.
func (cs Calls) Actions() []string {
	names := make([]string, len(cs))
	for i, c := range cs {
		names[i] = c.Action
	}
	return names
}

// String lists the calls, one a line.
func (cs Calls) String() string {
	var b strings.Builder
	for _, c := range cs {
		fmt.Fprintln(&b, c.Time.Format("15:04:05.000"), c)
	}
	return b.String()
}

// Match selects calls. Call.OK and Call.Mutates convert to it.
type Match func(Call) bool

// Action matches real calls with any of the names.
func Action(names ...string) Match {
	return func(c Call) bool { return !c.IsDryRun() && slices.Contains(names, c.Action) }
}

// DryRun matches dry runs with any of the names.
func DryRun(names ...string) Match {
	return func(c Call) bool { return c.IsDryRun() && slices.Contains(names, c.Action) }
}

// By matches the calls of any of the callers.
func By(callers ...Caller) Match {
	return func(c Call) bool { return slices.Contains(callers, c.Caller) }
}

// Mentioning matches calls in which some parameter has the value.
func Mentioning(value string) Match {
	return func(c Call) bool { return c.Mentions(value) }
}

// And matches the calls that both match.
func (m Match) And(other Match) Match {
	return func(c Call) bool { return m(c) && other(c) }
}

var credentialScope = regexp.MustCompile(`Credential=([^/]*)/\d+/([^/]+)/([^/]+)/`)

func parseCall(r *http.Request, body []byte) Call {
	c := Call{Time: time.Now(), Caller: callerOf(r.UserAgent()), Params: url.Values{}}
	if scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization")); scope != nil {
		c.AccessKey, c.Region, c.Service = scope[1], scope[2], scope[3]
	}
	switch target := r.Header.Get("X-Amz-Target"); {
	case target != "":
		c.Action = target[strings.LastIndex(target, ".")+1:]
		flatten(c.Params, "", body)
	case c.Service == "s3":
		bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		c.Action, c.Params = s3Action(r, key), r.URL.Query()
		c.Params.Set("Bucket", bucket)
		c.Params.Set("Key", key)
	case strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded"):
		c.Params, _ = url.ParseQuery(string(body)) // Upstream rejects what does not parse.
		c.Action = c.Params.Get("Action")
	default:
		c.Action = restAction(r)
		c.Params.Set("Path", r.URL.Path)
	}
	return c
}

func callerOf(userAgent string) Caller {
	agent := strings.ToLower(userAgent)
	switch {
	case strings.Contains(agent, "terraform"), strings.Contains(agent, "opentofu"):
		return Terraform
	case strings.Contains(agent, "app/rotatord"):
		return Rotatord
	}
	return Harness
}

func flatten(into url.Values, path string, value json.RawMessage) {
	var (
		object map[string]json.RawMessage
		list   []json.RawMessage
		text   string
	)
	switch {
	case json.Unmarshal(value, &object) == nil:
		for name, field := range object {
			flatten(into, strings.TrimPrefix(path+"."+name, "."), field)
		}
	case json.Unmarshal(value, &list) == nil:
		for i, item := range list {
			flatten(into, path+"."+strconv.Itoa(i+1), item)
		}
	case json.Unmarshal(value, &text) == nil:
		into.Set(path, text)
	default:
		into.Set(path, string(value))
	}
}

var verbs = map[string]string{
	http.MethodGet: "Get", http.MethodHead: "Head", http.MethodPut: "Put", http.MethodPost: "Post", http.MethodDelete: "Delete",
}

// s3Action names a path-style request. The SDK names most in the x-id parameter.
func s3Action(r *http.Request, key string) string {
	query := r.URL.Query()
	switch {
	case query.Has("x-id"):
		return query.Get("x-id")
	case key != "":
		return verbs[r.Method] + "Object"
	case query.Has("delete"):
		return "DeleteObjects"
	case r.Method == http.MethodGet && (len(query) == 0 || query.Has("list-type") || query.Has("prefix")):
		return "ListObjects"
	case r.Method == http.MethodPut && len(query) == 0:
		return "CreateBucket"
	}
	subresource, _, _ := strings.Cut(r.URL.RawQuery, "=")
	if subresource != "" {
		subresource = strings.ToUpper(subresource[:1]) + subresource[1:]
	}
	return verbs[r.Method] + "Bucket" + subresource
}

// restAction names the Route 53 calls that a fleet's records need, and any
// other request by its method and path.
func restAction(r *http.Request) string {
	path, get := strings.TrimSuffix(r.URL.Path, "/"), r.Method == http.MethodGet
	switch {
	case strings.HasSuffix(path, "/rrset") && get:
		return "ListResourceRecordSets"
	case strings.HasSuffix(path, "/rrset"):
		return "ChangeResourceRecordSets"
	case strings.Contains(path, "/change/"):
		return "GetChange"
	case strings.Contains(path, "/tags/") && get:
		return "ListTagsForResource"
	case strings.HasSuffix(path, "/hostedzone") && !get:
		return "CreateHostedZone"
	case strings.Contains(path, "/hostedzone/") && get:
		return "GetHostedZone"
	}
	return verbs[r.Method] + " " + path
}
