package proxy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

// gullible is an upstream that, like moto, accepts everything. A test names new
// resources itself, in the Id and Zone parameters.
func gullible(w http.ResponseWriter, r *http.Request) {
	id, zone := r.FormValue("Id"), r.FormValue("Zone")
	switch r.FormValue("Action") {
	case "CreateVolume":
		fmt.Fprintf(w, "<R><volumeId>%s</volumeId><availabilityZone>%s</availabilityZone></R>", id, zone)
	case "RunInstances":
		fmt.Fprintf(w, `<R><instancesSet><item><instanceId>%s</instanceId><placement><availabilityZone>%s</availabilityZone></placement>
			<blockDeviceMapping><item><deviceName>/dev/sda1</deviceName><ebs><volumeId>root-%[1]s</volumeId>
			<deleteOnTermination>true</deleteOnTermination></ebs></item></blockDeviceMapping></item></instancesSet></R>`, id, zone)
	case "CreateSnapshot":
		fmt.Fprintf(w, "<R><snapshotId>%s</snapshotId></R>", id)
	case "DescribeInstanceStatus":
		if !r.Form.Has("Filter.1.Name") {
			fmt.Fprint(w, "<R><instanceStatusSet><item><instanceId>i-1</instanceId></item><item><instanceId>i-2</instanceId></item></instanceStatusSet></R>")
		}
	case "DescribeImages":
		if r.FormValue("ImageId.1") == "ami-1" {
			fmt.Fprint(w, "<R><imagesSet><item><imageState>available</imageState><architecture>x86_64</architecture></item></imagesSet></R>")
		}
	default:
		fmt.Fprint(w, "<R/>")
	}
}

const (
	stop      = "StopInstances InstanceId.1=i-1"
	detach    = "DetachVolume VolumeId=vol-1"
	terminate = "TerminateInstances InstanceId.1=i-1"
	move      = "AttachVolume VolumeId=vol-1 InstanceId=i-2 Device=/dev/sdf"
	snapshot  = "CreateSnapshot Id=snap-1 VolumeId=vol-1"
	restore   = "CreateVolume Id=vol-3 Zone=a SnapshotId=snap-1 ClientToken=t"
)

// send makes an EC2 call, written as an action and its parameters, and returns its error code.
func send(p *Proxy, call string) string { return ask(p, call).errorCode() }

func ask(p *Proxy, call string) response {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("Action="+strings.ReplaceAll(call, " ", "&")))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/ec2/aws4_request")
	r.Header.Set("User-Agent", "aws-sdk-go-v2 app/rotatord")
	w := httptest.NewRecorder()
	p.ServeHTTP(w, r)
	return response{status: w.Code, body: w.Body.Bytes()}
}

func mustSend(t *testing.T, p *Proxy, calls ...string) {
	t.Helper()
	for _, call := range calls {
		if code := send(p, call); code != "" {
			t.Fatalf("%s: %s", call, code)
		}
	}
}

// newAccount has vol-1 on i-1, and i-2 and vol-2 free in the same zone; i-3 is in another.
func newAccount(t *testing.T) *Proxy {
	upstream := httptest.NewServer(http.HandlerFunc(gullible))
	t.Cleanup(upstream.Close)
	p := New(upstream.URL, "1", shipped(t, "rotate"))
	mustSend(t, p, "RunInstances Id=i-1 Zone=a ImageId=ami-1 ClientToken=t", "RunInstances Id=i-2 Zone=a", "RunInstances Id=i-3 Zone=b",
		"CreateVolume Id=vol-1 Zone=a", "CreateVolume Id=vol-2 Zone=a", "AttachVolume VolumeId=vol-1 InstanceId=i-1 Device=/dev/sdf")
	return p
}

func TestRules(t *testing.T) {
	const flag = "ModifyInstanceAttribute InstanceId=i-1 BlockDeviceMapping.1.DeviceName=/dev/sdf BlockDeviceMapping.1.Ebs.DeleteOnTermination="
	for _, tc := range []struct {
		name       string
		delays     Delays
		calls      []string
		code       string // of the last call
		violations int
	}{
		{name: "a clean move", calls: []string{stop, detach, move, terminate}},
		{name: "detach twice", calls: []string{stop, detach, detach + " InstanceId=i-1"}, code: "IncorrectState"},
		{name: "detach while running", calls: []string{detach}, violations: 1},
		{name: "detach while stopping", delays: Delays{Stopping: time.Hour}, calls: []string{stop, detach}, violations: 1},
		{name: "detach from the wrong instance", calls: []string{stop, detach + " InstanceId=i-2"}, code: "InvalidAttachment.NotFound", violations: 1},
		{name: "attach in use", calls: []string{move}, code: "VolumeInUse", violations: 1},
		{name: "attach twice", calls: []string{stop, detach, move, move}, code: "VolumeInUse"},
		{name: "attach while detaching", delays: Delays{Detaching: time.Hour}, calls: []string{stop, detach, move}, code: "VolumeInUse"},
		{name: "attach across zones", calls: []string{"AttachVolume VolumeId=vol-2 InstanceId=i-3 Device=/dev/sdf"}, code: "InvalidVolume.ZoneMismatch", violations: 1},
		{name: "attach on a taken device", calls: []string{"AttachVolume VolumeId=vol-2 InstanceId=i-1 Device=xvdf"}, code: "InvalidParameterValue", violations: 1},
		{name: "attach to a terminated instance", calls: []string{terminate, "AttachVolume VolumeId=vol-2 InstanceId=i-1 Device=xvdg"}, code: "IncorrectState", violations: 1},
		{name: "start a terminated instance", calls: []string{terminate, "StartInstances InstanceId.1=i-1"}, code: "IncorrectInstanceState"},
		{name: "delete a volume", calls: []string{"DeleteVolume VolumeId=vol-2"}, violations: 1},
		{name: "delete a restored volume", calls: []string{snapshot, restore, "DeleteVolume VolumeId=vol-3"}, violations: 1},
		{name: "reuse a volume's token", calls: []string{snapshot, restore, restore + " Size=9"}, code: "IdempotentParameterMismatch", violations: 1},
		{name: "delete by termination", calls: []string{flag + "true", terminate}, violations: 1},
		{name: "terminate with the flag cleared", calls: []string{flag + "true", flag + "false", terminate}},
		{name: "launch a missing image", calls: []string{"RunInstances ImageId=ami-2"}, code: "InvalidAMIID.NotFound", violations: 1},
		{name: "launch on another architecture", calls: []string{"RunInstances ImageId=ami-1 InstanceType=t4g.micro"}, code: "InvalidParameterValue", violations: 1},
		{name: "repeat a launch", calls: []string{"RunInstances Id=i-1 Zone=a ImageId=ami-1 ClientToken=t"}},
		{name: "reuse a client token", calls: []string{"RunInstances Id=i-4 ClientToken=t"}, code: "IdempotentParameterMismatch", violations: 1},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p := newAccount(t)
			p.SetDelays(tc.delays)
			last := len(tc.calls) - 1
			mustSend(t, p, tc.calls[:last]...)
			if code := send(p, tc.calls[last]); code != tc.code {
				t.Errorf("error code %q, want %q", code, tc.code)
			}
			if got := p.Violations(); len(got) != tc.violations {
				t.Errorf("violations %v, want %d", got, tc.violations)
			}
		})
	}
}

func TestOutagesCountMembersNotVolumes(t *testing.T) {
	p := newAccount(t)
	mustSend(t, p, "AttachVolume VolumeId=vol-2 InstanceId=i-1 Device=/dev/sdg", stop, detach, move)
	got := p.Outages()
	if len(got) != 2 || got.MostDown() != 1 || got.Of("vol-1")[0].To != "i-2" || !got.Of("vol-2")[0].Open() {
		t.Fatalf("after moving one of two volumes: %+v", got)
	}
	mustSend(t, p, "StopInstances InstanceId.1=i-2", "StartInstances InstanceId.1=i-1 InstanceId.2=i-2")
	if got = p.Outages(); got.MostDown() != 2 || slices.ContainsFunc(got, Outage.Open) {
		t.Errorf("after stopping a second member and starting both: %+v", got)
	}
}

func TestARestoredVolumeEndsTheOutageOfItsOriginal(t *testing.T) {
	p := newAccount(t)
	mustSend(t, p, snapshot, restore, stop, detach, "AttachVolume VolumeId=vol-2 InstanceId=i-2 Device=/dev/sdg")
	if got := p.Outages(); !got[0].Open() {
		t.Errorf("after attaching another volume: %+v", got)
	}
	mustSend(t, p, "AttachVolume VolumeId=vol-3 InstanceId=i-2 Device=/dev/sdf")
	if got := p.Outages(); len(got) != 1 || got[0].Open() || got[0].To != "i-2" {
		t.Errorf("after attaching the restored one: %+v", got)
	}
}

func TestARepeatedCreateVolumeGetsTheFirstAnswer(t *testing.T) {
	p := newAccount(t)
	mustSend(t, p, snapshot, restore)
	p.upstream = "" // A call that was passed on would fail.
	if got := ask(p, restore); got.tree().get("volumeId") != "vol-3" {
		t.Errorf("got %s", got.body)
	}
}

func TestScheduledEvents(t *testing.T) {
	p := newAccount(t)
	p.ScheduleEvent("i-1", "instance-retirement", time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC))
	want := func(filter, want string) {
		t.Helper()
		var got []string
		for _, item := range ask(p, "DescribeInstanceStatus IncludeAllInstances=true"+filter).tree().all("instanceStatusSet", "item") {
			got = append(got, item.get("instanceId"))
			for _, e := range item.all("eventsSet", "item") {
				got = append(got, e.get("code"), e.get("notBefore"), strings.Fields(e.get("description"))[0])
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with %q: got %q, want %q", filter, got, want)
		}
	}
	const filter = " Filter.1.Name=event.code Filter.1.Value.1=system-reboot"
	want("", "i-1 instance-retirement 2030-01-02T00:00:00Z The i-2")
	want(filter, "")
	mustSend(t, p, terminate)
	want(filter+" Filter.1.Value.2=instance-retirement", "i-1 instance-retirement 2030-01-02T00:00:00Z [Completed]")
}

func TestHoldDecidesWhetherTheCallHappened(t *testing.T) {
	for at, wantOutages := range map[phase]int{before: 0, after: 1} {
		p := newAccount(t)
		hold := p.hold(t.Context(), at, Action("StopInstances"))
		answer := make(chan string)
		go func() { answer <- send(p, stop) }()
		held := <-hold.Reached()
		mustSend(t, p, "DescribeVolumes") // Other calls go on.
		hold.Drop()
		if code := <-answer; code == "" || !held.Mentions("i-1") || len(p.Outages()) != wantOutages {
			t.Errorf("phase %d: held %v, answered %q, outages %v", at, held, code, p.Outages())
		}
		mustSend(t, p, stop) // A hold catches one call only.
	}
}

func TestThrottleFollowsItsSeed(t *testing.T) {
	pattern := func() (rejected []int) {
		p := newAccount(t)
		p.Throttle(0.2, 7)
		for n := range 100 {
			if send(p, "DescribeVolumes") == "RequestLimitExceeded" {
				rejected = append(rejected, n)
			}
		}
		return rejected
	}
	if first, second := pattern(), pattern(); !slices.Equal(first, second) || len(first) < 10 || len(first) > 30 {
		t.Errorf("rejected calls %v, then %v; want the same fifth", first, second)
	}
}

func TestCallsMapToIAM(t *testing.T) {
	for _, tc := range []struct{ service, method, path, target, want string }{
		{"s3", http.MethodHead, "/bucket/a/b", "", "s3:GetObject"},
		{"s3", http.MethodPut, "/bucket/a?x-id=PutObject", "", "s3:PutObject"},
		{"s3", http.MethodGet, "/bucket?list-type=2", "", "s3:ListBucket"},
		{"ssm", http.MethodPost, "/", "AmazonSSM.GetParameter", "ssm:GetParameter"},
		{"route53", http.MethodPost, "/2013-04-01/hostedzone/Z1/rrset/", "", "route53:ChangeResourceRecordSets"},
	} {
		r := httptest.NewRequest(tc.method, tc.path, nil)
		r.Header.Set("Authorization", "Credential=testing/20260101/us-east-1/"+tc.service+"/aws4_request")
		r.Header.Set("X-Amz-Target", tc.target)
		if got := parseCall(r, []byte("{}")).needs(); !slices.Equal(got, []need{{action: tc.want}}) {
			t.Errorf("%s %s needs %v, want %s", tc.method, tc.path, got, tc.want)
		}
	}
}

func TestNothingLeavesLoopback(t *testing.T) {
	p := newAccount(t)
	w := httptest.NewRecorder()
	p.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://elsewhere.invalid/", nil))
	if w.Code != http.StatusForbidden || len(p.Violations()) != 1 {
		t.Errorf("status %d, violations %v", w.Code, p.Violations())
	}
}
