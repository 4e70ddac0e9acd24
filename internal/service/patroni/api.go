package patroni

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rotatord/rotatord/internal/slice"
)

// status is the answer to GET /patroni: what a member finds when it asks its own PostgreSQL.
type status struct {
	State, Role      string
	Timeline         int
	ServerVersion    int    `json:"server_version"`
	SystemID         string `json:"database_system_identifier"`
	Unlocked         bool   `json:"cluster_unlocked"`
	WatchdogFailed   bool   `json:"watchdog_failed"`
	ReplicationState string `json:"replication_state"`
	Replication      []struct {
		Name  string `json:"application_name"`
		State string
	}
	Xlog struct {
		Location int64
		Received int64 `json:"received_location"`
		Replayed int64 `json:"replayed_location"`
		Paused   bool
	}
	Patroni struct{ Version, Scope, Name string }
}

// clusterID has more than the scope, which is unique only within one DCS and namespace.
func (s status) clusterID() string { return s.Patroni.Scope + "/" + s.SystemID }

func (s status) isPrimary() bool {
	return s.State == "running" && (s.Role == "primary" || s.Role == "master")
}

// deniesStreaming allows for versions before 3.0.4, which never say.
func (s status) deniesStreaming() bool {
	version := slice.Map(strings.Split(s.Patroni.Version, "."), func(part string) int { return setting(part).number(0) })
	return s.ReplicationState != "streaming" && slices.Compare(version, []int{3, 0, 4}) >= 0
}

func (s status) postgresVersion() string {
	switch v := s.ServerVersion; {
	case v == 0:
		return ""
	case v < 100000:
		return fmt.Sprintf("%d.%d.%d", v/10000, v/100%100, v%100)
	default:
		return fmt.Sprintf("%d.%d", v/10000, v%10000)
	}
}

// roster is the answer to GET /cluster: what members last wrote to the DCS. Their states
// and lags are left unread, since those of a killed member stay there until its ttl ends.
type roster struct {
	Members   []member
	Pause     bool
	Scheduled struct{ At string } `json:"scheduled_switchover"`
}

// leader returns the member that holds the lock, or one without a name.
func (r roster) leader() member {
	for _, m := range r.Members {
		if m.leads() {
			return m
		}
	}
	return member{}
}

type member struct {
	Name, Role, Host string
	APIURL           string `json:"api_url"`
	Timeline         int
	Tags             struct {
		NoFailover, NoSync, NoLoadBalance, ReplicateFrom setting
		FailoverPriority                                 setting `json:"failover_priority"`
		SyncPriority                                     setting `json:"sync_priority"`
	}
}

func (m member) leads() bool { return m.Role == "leader" || m.Role == "standby_leader" }

func (m member) isSynchronous() bool { return m.Role == "sync_standby" || m.Role == "quorum_standby" }

func (m member) priority() int { return m.Tags.FailoverPriority.number(1) }

func (m member) mayLead() bool { return !barred(m.Tags.NoFailover, m.Tags.FailoverPriority) }

func (m member) maySync() bool { return !barred(m.Tags.NoSync, m.Tags.SyncPriority) }

// barred lets a tag such as nofailover overrule its priority, as Patroni does.
func barred(tag, priority setting) bool {
	if tag != "" {
		return tag.on()
	}
	return priority.number(1) <= 0
}

func (m member) api() *url.URL {
	api, _ := url.Parse(m.APIURL) // A member with a bad one is reached as a peer, or not at all.
	return cmp.Or(api, &url.URL{})
}

func (m member) hosts() []string {
	return slice.Distinct(slice.Filter([]string{m.api().Hostname(), m.Host}, func(host string) bool { return host != "" }))
}

// config is the answer to GET /config, which leaves defaults out.
type config struct {
	Synchronous setting `json:"synchronous_mode"`
	Strict      setting `json:"synchronous_mode_strict"`
	SyncCount   setting `json:"synchronous_node_count"`
	MaxLag      setting `json:"maximum_lag_on_failover"`
}

// setting is a value that a person wrote, as a boolean, a number or a string. It is empty if unset.
type setting string

func (s *setting) UnmarshalJSON(data []byte) error {
	if text := string(data); text != "null" {
		*s = setting(strings.Trim(text, `"`))
	}
	return nil
}

func (s setting) on() bool {
	return !slices.Contains([]string{"", "false", "off", "no", "0"}, strings.ToLower(string(s)))
}

func (s setting) number(otherwise int) int {
	if n, err := strconv.Atoi(string(s)); err == nil {
		return n
	}
	return otherwise
}
