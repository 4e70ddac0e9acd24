package cloud

import (
	"fmt"
	"testing"

	"github.com/rotatord/rotatord/internal/inventory"
)

var serving = inventory.Instance{ID: "i-1", VPC: "vpc-1", PrivateIP: "10.0.0.1", Power: inventory.Running}

func group(name, vpc, kind string) string {
	return fmt.Sprintf(`<member><TargetGroupArn>arn:%[1]s</TargetGroupArn><TargetGroupName>%[1]s</TargetGroupName>
		<VpcId>%s</VpcId><TargetType>%s</TargetType></member>`, name, vpc, kind)
}

func target(id string, port int, state, reason string) string {
	return fmt.Sprintf(`<member><Target><Id>%s</Id><Port>%d</Port></Target>
		<TargetHealth><State>%s</State><Reason>%s</Reason></TargetHealth></member>`, id, port, state, reason)
}

func healthOf(targets string) answer {
	return answer{body: "<TargetHealthDescriptions>" + targets + "</TargetHealthDescriptions>"}
}

func TestTargetsByIDAndByAddress(t *testing.T) {
	health := map[string]answer{
		"arn:web":     healthOf(target("i-1", 8080, "healthy", "") + target("i-1", 80, "healthy", "") + target("i-9", 80, "healthy", "")),
		"arn:ip":      healthOf(target("10.0.0.1", 5432, "healthy", "")),
		"arn:deleted": {code: "TargetGroupNotFound"},
	}
	client, fake := newFake(t, actions{
		"DescribeTargetGroups": inTurn(
			answer{body: "<TargetGroups>" + group("web", "vpc-1", "instance") + group("elsewhere", "vpc-2", "ip") + "</TargetGroups><NextMarker>more</NextMarker>"},
			answer{body: "<TargetGroups>" + group("ip", "vpc-1", "ip") + group("deleted", "vpc-1", "ip") + group("fn", "", "lambda") + "</TargetGroups>"},
		),
		"DescribeTargetHealth": func(c call) answer { return health[c.form.Get("TargetGroupArn")] },
	})
	predecessor := inventory.Instance{ID: "i-0", VPC: "vpc-1", PrivateIP: "10.0.0.1", Power: inventory.Terminated}
	got, err := client.Targets(t.Context(), []inventory.Instance{serving, predecessor, {ID: "i-unseen"}})
	must(t, err)
	equal(t, "targets", got, map[string][]inventory.Target{"i-1": {
		{Group: "arn:ip", ByIP: true, Port: 5432}, {Group: "arn:web", Port: 80}, {Group: "arn:web", Port: 8080},
	}})
	equal(t, "groups asked", len(fake.callsOf("DescribeTargetHealth")), 3)
}

func TestTargetProblems(t *testing.T) {
	for _, c := range []struct {
		power         inventory.Power
		state, reason string
		problem       string
		draining      bool
	}{
		{inventory.Running, "unused", "Target.NotInUse", "", false},
		{inventory.Running, "unavailable", "Target.HealthCheckDisabled", "", false},
		{inventory.Running, "unavailable", "Elb.InternalError", "unavailable in target group web (Elb.InternalError)", false},
		{inventory.Running, "initial", "", "initial in target group web", false},
		{inventory.Running, "unhealthy", "Target.Timeout", "unhealthy in target group web (Target.Timeout)", false},
		{inventory.Running, "draining", "", "draining in target group web", true},
		{inventory.Running, "unhealthy.draining", "", "unhealthy.draining in target group web", true},
		{inventory.Running, "unused", "Target.InvalidState", "unused in target group web (Target.InvalidState)", false},
		{inventory.Stopped, "unused", "Target.NotInUse", "stopped in target group web", false},
	} {
		client, _ := newFake(t, actions{
			"DescribeTargetGroups": always("<TargetGroups>" + group("web", "vpc-1", "instance") + "</TargetGroups>"),
			"DescribeTargetHealth": inTurn(healthOf(target("i-1", 80, c.state, c.reason) + target("i-1", 81, "unused", "Target.NotRegistered"))),
		})
		instance := serving
		instance.Power = c.power
		got, err := client.Targets(t.Context(), []inventory.Instance{instance})
		must(t, err)
		equal(t, c.state+" "+c.reason, got["i-1"], []inventory.Target{{Group: "arn:web", Port: 80, Problem: c.problem, Draining: c.draining}})
	}
}

func TestUnreadableHealthIsAnError(t *testing.T) {
	client, _ := newFake(t, actions{
		"DescribeTargetGroups": always("<TargetGroups>" + group("web", "vpc-1", "instance") + "</TargetGroups>"),
		"DescribeTargetHealth": refuse("AccessDenied"),
	})
	_, err := client.Targets(t.Context(), []inventory.Instance{serving})
	wantError(t, err, "reading the health of target group web")
}

func TestRegistrationRepeatsThePort(t *testing.T) {
	client, fake := newFake(t, actions{"RegisterTargets": always(""), "DeregisterTargets": refuse("InvalidTarget")})
	byIP := inventory.Target{Group: "arn:ip", ByIP: true, Port: 5432}
	must(t, client.Register(t.Context(), serving, byIP))
	must(t, client.Deregister(t.Context(), serving, inventory.Target{Group: "arn:web", Port: 8080}))
	wantError(t, client.Register(t.Context(), inventory.Instance{ID: "i-2"}, byIP), "the instance has none")

	var sent []string
	for _, c := range fake.calls {
		sent = append(sent, c.form.Get("TargetGroupArn")+" "+c.form.Get("Targets.member.1.Id")+":"+c.form.Get("Targets.member.1.Port"))
	}
	equal(t, "targets", sent, []string{"arn:ip 10.0.0.1:5432", "arn:web i-1:8080"})
}

func TestAQUICTargetKeepsItsServerID(t *testing.T) {
	const id = "0x00112233aabbccdd"
	client, fake := newFake(t, actions{
		"DescribeTargetGroups": always("<TargetGroups>" + group("quic", "vpc-1", "instance") + "</TargetGroups>"),
		"DescribeTargetHealth": inTurn(healthOf(`<member><Target><Id>i-1</Id><Port>443</Port><QuicServerId>` + id +
			`</QuicServerId></Target><TargetHealth><State>healthy</State></TargetHealth></member>`)),
		"RegisterTargets": always(""),
	})
	got, err := client.Targets(t.Context(), []inventory.Instance{serving})
	must(t, err)
	must(t, client.Register(t.Context(), inventory.Instance{ID: "i-2"}, got["i-1"][0]))
	equal(t, "server id", fake.callsOf("RegisterTargets")[0].form.Get("Targets.member.1.QuicServerId"), id)
}
