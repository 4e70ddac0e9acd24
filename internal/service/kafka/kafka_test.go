package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/rotatord/rotatord/internal/lab/server"
	"github.com/rotatord/rotatord/internal/service/driver"
	"github.com/rotatord/rotatord/internal/service/kafka/kafkatest"
	"github.com/rotatord/rotatord/internal/slice"
)

var _ driver.Rebalancer = (*Driver)(nil)

const password = "sesame"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || !strings.Contains(fmt.Sprint(err), text) || strings.Contains(fmt.Sprint(err), password) {
		t.Fatalf("got the error %v, want %q", err, text)
	}
}

func newDriver() *Driver {
	d := New(driver.Access{Port: 9092, Timeout: time.Minute})
	d.lookUp = func(context.Context, string) ([]string, error) { return nil, errors.New("no such host") }
	return d
}

// await surveys until each text starts a line.
func await(t *testing.T, d *Driver, peers []driver.Peer, want ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, server.Await(ctx, func() error {
		c, err := d.Survey(t.Context(), peers)
		got := "\n" + strings.Join(lines(c), "\n")
		if err == nil && !slice.All(want, func(text string) bool { return strings.Contains(got, "\n"+text) }) {
			return fmt.Errorf("want %q in:%s", want, got)
		}
		return err
	}))
}

func TestABrokerLeavesAndReturns(t *testing.T) {
	t.Parallel()
	trio, d := server.NewTrio(t, kafkatest.Open), newDriver()
	fake := trio.Cluster.(*kafkatest.Cluster)
	identify := func(keys ...string) []driver.Peer {
		return slice.Map(keys, func(key string) driver.Peer {
			peer, err := d.Identify(t.Context(), trio.At[key])
			must(t, err)
			if want := (driver.Peer{Address: trio.At[key], Cluster: "kafkatest", Node: name(int32(key[0] - 'a'))}); peer != want {
				t.Fatalf("got %+v, want %+v", peer, want)
			}
			return peer
		})
	}
	trio.Servers["c"].Stop() // Now a or b is the active controller, and stays so.
	fake.CatchUp, fake.Session = time.Hour, time.Hour
	leader, err := trio.Leader(t.Context(), trio.At)
	must(t, err)
	if _, err := d.Identify(t.Context(), trio.At["c"]); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v, want a refused connection", err)
	}
	await(t, d, identify("a", "b"), identify(leader)[0].Node+"* (broker, active controller) serving", "2 (broker, controller) absent",
		"replicas of numbers-0 in sync: [0 1] of [0 1 2], needs 2", "controllers caught up: [0 1] of [0 1 2], needs 2")

	trio.Move("c")
	trio.Start("c")
	await(t, d, identify("a", "b", "c"), "2 (broker, controller) catching up: it is not in sync for numbers-0 and 2 other partitions")

	trio.Servers["c"].Stop()
	fake.CatchUp = 0
	trio.Start("c")
	await(t, d, identify("c"), "replicas of numbers-0 in sync: [0 1 2] of")
	before := fake.Balanced()
	must(t, d.Rebalance(t.Context(), identify("a", "b", "c")))
	if before || !fake.Balanced() {
		t.Errorf("balanced before: %t, and after: %t", before, fake.Balanced())
	}

	trio.Servers["c"].Kill()
	await(t, d, identify("a", "b"), "2 (broker, controller) absent: it refuses connections", "replicas of numbers-0 in sync: [0 1] of")

	trio.Start("c") // Only a broker that runs can be stopped.
	trio.Servers["c"].Stop()
	trio.Servers["b"].Stop()
	await(t, d, identify("a"), "no broker reaches an active controller")
}

// bare is kfake as it comes, which like a cluster under ZooKeeper has no DescribeQuorum. Broker 2 is the controller.
type bare struct {
	*kfake.Cluster
	peers []driver.Peer
}

func newBare(t *testing.T, options ...kfake.Opt) *bare {
	within, err := server.NewRange()
	must(t, err)
	t.Cleanup(func() { must(t, within.Close()) })
	b := &bare{}
	b.Cluster, err = kfake.NewCluster(append(options, kfake.SeedTopics(1, "orders"), kfake.ListenFn(func(network, _ string) (net.Listener, error) {
		peer := driver.Peer{Address: within.Address(len(b.peers) + 1), Cluster: "kfake", Node: fmt.Sprint(len(b.peers))}
		b.peers = append(b.peers, peer)
		return net.Listen(network, peer.Address+":9092")
	}))...)
	must(t, err)
	t.Cleanup(b.Close)
	return b
}

// control has a function fill in the answers of one kind, or leave them to kfake.
func control[R kmsg.Response](b *bare, key kmsg.Key, fill func(broker int32, request kmsg.Request, answer R) bool) {
	b.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		answer := request.ResponseKind().(R)
		return answer, nil, fill(b.CurrentNode(), request, answer)
	})
}

// believes has a broker list brokers by name, and name a controller.
func (b *bare) believes(who, controller int32, alive ...int32) {
	control(b, kmsg.Metadata, func(broker int32, _ kmsg.Request, r *kmsg.MetadataResponse) bool {
		r.ClusterID, r.ControllerID, r.Brokers = new("kfake"), controller, viewOf(alive...).metadata.Brokers
		return broker == who
	})
}

func (b *bare) speaks(keys ...kmsg.Key) {
	control(b, kmsg.ApiVersions, func(_ int32, _ kmsg.Request, r *kmsg.ApiVersionsResponse) bool {
		for _, key := range append(keys, kmsg.ApiVersions) {
			r.ApiKeys = append(r.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: 4})
		}
		return true
	})
}

func TestIdentifyTrustsTheBrokerOverItsName(t *testing.T) {
	for name, test := range map[string]struct {
		here     string // the name that points at broker 1
		requests int32
	}{"a right name": {"kafka-1", 1}, "a stale name": {"kafka-0", 3}, "no name": {"", 2}} {
		t.Run(name, func(t *testing.T) {
			b, d := newBare(t), newDriver()
			b.believes(1, 2, 0, 1, 2)
			d.lookUp = func(_ context.Context, host string) ([]string, error) {
				return map[string][]string{test.here: {b.peers[1].Address}}[host], nil
			}
			var requests atomic.Int32
			control(b, kmsg.DescribeConfigs, func(int32, kmsg.Request, kmsg.Response) bool { requests.Add(1); return false })
			got, err := d.Identify(t.Context(), b.peers[1].Address)
			if err != nil || got != b.peers[1] || requests.Load() != test.requests {
				t.Errorf("got %+v, %v after %d requests", got, err, requests.Load())
			}
		})
	}
}

func TestIdentifyABrokerThatIsNotListed(t *testing.T) {
	b := newBare(t)
	b.believes(1, 2, 0, 2)
	_, err := newDriver().Identify(t.Context(), b.peers[1].Address)
	wantError(t, err, "none of the brokers")

	control(b, kmsg.DescribeConfigs, func(_ int32, _ kmsg.Request, r *kmsg.DescribeConfigsResponse) bool {
		r.Resources = []kmsg.DescribeConfigsResponseResource{{
			ErrorCode: kerr.InvalidRequest.Code, ErrorMessage: new("Unexpected broker id, expected 1 or empty string, but received -1"),
		}}
		return true
	})
	if got, err := newDriver().Identify(t.Context(), b.peers[1].Address); err != nil || got != b.peers[1] {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestIdentifyWhereNoBrokerAnswers(t *testing.T) {
	for want, change := range map[string]func(*bare, *Driver){
		"a controller's listener": func(b *bare, _ *Driver) { b.speaks(kmsg.DescribeQuorum) },
		"and no token":            func(_ *bare, d *Driver) { d.access.Token = password },
		driver.ErrStranger.Error(): func(b *bare, _ *Driver) {
			control(b, kmsg.Metadata, func(int32, kmsg.Request, kmsg.Response) bool { return true })
		},
		"no answer within 100ms": func(b *bare, d *Driver) {
			d.access.Timeout = 100 * time.Millisecond
			b.Control(func(kmsg.Request) (kmsg.Response, error, bool) { b.KeepControl(); return nil, nil, true })
		},
	} {
		b, d := newBare(t), newDriver()
		change(b, d)
		_, err := d.Identify(t.Context(), b.peers[0].Address)
		wantError(t, err, want)
	}
}

func TestSurveyUnderZooKeeperAsksTheController(t *testing.T) {
	healthy := []string{"2* (broker, active controller) serving", "replicas of orders-0 in sync: [0 1 2] of [0 1 2], needs 1"}
	b := newBare(t, kfake.MaxVersions(kversion.V2_4_0()))
	await(t, newDriver(), b.peers[:1], healthy...) // It is outside the fleet.
	b.believes(0, 0, 0)
	await(t, newDriver(), b.peers, healthy...)
	await(t, newDriver(), b.peers[:2], "the brokers agree on no controller")
	must(t, b.RemoveNode(2))
	_, err := newDriver().Survey(t.Context(), b.peers[2:])
	wantError(t, err, "connection refused")
}

func TestSurveyUnderKRaftAsksABrokerThatFollowsTheNewestController(t *testing.T) {
	b := newBare(t)
	b.speaks(kmsg.Metadata, kmsg.DescribeConfigs, kmsg.DescribeQuorum)
	b.believes(0, 0, 0)
	b.believes(1, 1, 1)
	control(b, kmsg.DescribeQuorum, func(broker int32, _ kmsg.Request, r *kmsg.DescribeQuorumResponse) bool {
		p := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: 2, LeaderEpoch: 5, CurrentVoters: []replica{seen(0, 9000, 9000), seen(1, 0, 9000), seen(2, 0, 0)}}
		if broker == 0 { // It was deposed.
			p = kmsg.DescribeQuorumResponseTopicPartition{LeaderEpoch: 4, CurrentVoters: []replica{seen(0, 0, 0), seen(1, 9000, 9000), seen(2, 9000, 9000)}}
		}
		r.Topics = []kmsg.DescribeQuorumResponseTopic{{Partitions: []kmsg.DescribeQuorumResponseTopicPartition{p}}}
		return true
	})
	await(t, newDriver(), b.peers, "2* (broker, active controller) serving", "replicas of orders-0", "controllers caught up: [2] of")
	await(t, newDriver(), b.peers[1:2], "no broker has caught up with the active controller")
}

func TestLogin(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	for name, test := range map[string]struct {
		mechanism, password string
		tls                 bool
		refusal             *kerr.Error // of the handshake, or of the login
		want                string
	}{
		"SCRAM-SHA-512":      {mechanism: "SCRAM-SHA-512", password: password},
		"SCRAM-SHA-256":      {mechanism: "SCRAM-SHA-256", password: password},
		"PLAIN over TLS":     {mechanism: "PLAIN", password: password, tls: true},
		"PLAIN in the clear": {mechanism: "PLAIN", password: password, refusal: kerr.UnsupportedSaslMechanism, want: errMechanism.Error()},
		"kfake hangs up":     {mechanism: "SCRAM-SHA-512", password: "other", want: "are the username, the password and tls right?"},
		"Kafka refuses":      {mechanism: "PLAIN", password: "other", refusal: kerr.SaslAuthenticationFailed, want: errLogin.Error()},
		"no SASL listener":   {mechanism: "PLAIN", password: password, refusal: kerr.IllegalSaslState, want: "takes no login"},
	} {
		t.Run(name, func(t *testing.T) {
			d, options := newDriver(), []kfake.Opt{kfake.EnableSASL(), kfake.Superuser(test.mechanism, "sre", test.password)}
			d.access.Username, d.access.Password = "sre", password
			if test.tls {
				d.access.TLS, options = &tls.Config{RootCAs: roots, ServerName: "example.com"}, append(options, kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}))
			}
			b := newBare(t, options...)
			control(b, kmsg.SASLHandshake, func(_ int32, request kmsg.Request, r *kmsg.SASLHandshakeResponse) bool {
				if request.(*kmsg.SASLHandshakeRequest).Mechanism == "PLAIN" && !test.tls {
					t.Error("PLAIN was tried without TLS")
				}
				if test.refusal == nil || test.refusal == kerr.SaslAuthenticationFailed {
					return false
				}
				r.ErrorCode, r.SupportedMechanisms = test.refusal.Code, []string{test.mechanism}
				return true
			})
			control(b, kmsg.SASLAuthenticate, func(_ int32, _ kmsg.Request, r *kmsg.SASLAuthenticateResponse) bool {
				r.ErrorCode, r.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("not "+password)
				return test.refusal == kerr.SaslAuthenticationFailed
			})
			_, err := d.Survey(t.Context(), b.peers)
			wantError(t, err, test.want)
		})
	}
}

func TestAMissingRightIsNamed(t *testing.T) {
	allow := func(kind kmsg.ACLResourceType, name string, operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kind, Name: name, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: operation, Allow: true}
	}
	rights := []kfake.ACL{
		allow(kmsg.ACLResourceTypeCluster, "kafka-cluster", kmsg.ACLOperationDescribeConfigs),
		allow(kmsg.ACLResourceTypeTopic, "*", kmsg.ACLOperationDescribe),
		allow(kmsg.ACLResourceTypeTopic, "*", kmsg.ACLOperationDescribeConfigs),
	}
	for i, want := range []string{"DescribeConfigs on the cluster", "Describe on every topic", "DescribeConfigs on the topic orders", ""} {
		b, d := newBare(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("SCRAM-SHA-512", "sre", password, slices.Clone(rights[:i])...)), newDriver()
		d.access.Username, d.access.Password = "sre", password
		_, err := d.Identify(t.Context(), b.peers[0].Address)
		if err == nil {
			_, err = d.Survey(t.Context(), b.peers)
		}
		wantError(t, err, want)
	}
}

func TestRebalanceForgivesWhatHasChangedMeanwhile(t *testing.T) {
	for refusal, want := range map[*kerr.Error]string{
		kerr.ElectionNotNeeded: "", kerr.PreferredLeaderNotAvailable: "", kerr.ClusterAuthorizationFailed: "Alter on the cluster", kerr.NotController: "NOT_CONTROLLER",
	} {
		b := newBare(t)
		control(b, kmsg.Metadata, func(_ int32, _ kmsg.Request, r *kmsg.MetadataResponse) bool {
			v := viewOf(0, 1, 2).with("orders", 1, "01/01", "10/01", "20/0") // Broker 0 leads them all.
			r.ClusterID, r.ControllerID, r.Brokers, r.Topics = new("kfake"), 2, v.metadata.Brokers, v.metadata.Topics
			return true
		})
		control(b, kmsg.ElectLeaders, func(broker int32, request kmsg.Request, r *kmsg.ElectLeadersResponse) bool {
			if e := request.(*kmsg.ElectLeadersRequest); broker != 2 || e.ElectionType != 0 || !slices.Equal(e.Topics[0].Partitions, []int32{1}) {
				t.Errorf("broker %d was sent %+v", broker, e)
			}
			r.Topics = []kmsg.ElectLeadersResponseTopic{{Partitions: []kmsg.ElectLeadersResponseTopicPartition{{ErrorCode: refusal.Code}}}}
			return true
		})
		wantError(t, newDriver().Rebalance(t.Context(), b.peers), want)
	}
}
