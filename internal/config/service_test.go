package config

import (
	"errors"
	"strings"
	"testing"
	"time"
)

func TestAnEmptyServiceBlockTakesTheUsualPort(t *testing.T) {
	for kind, port := range UsualPorts {
		expect(t, &Service{Kind: kind, Port: port, Timeout: 5 * time.Second}, mustLoad(t, fleetWith(`service "`+kind+`" {}`)).Fleets[0].Service)
	}
}

func TestATokenAndTheSystemsAuthorities(t *testing.T) {
	c := mustLoad(t, fleetWith("service \"opensearch\" {\ntoken_file = \"token\"\ntls {}\n}"))
	expect(t, &Service{Kind: "opensearch", Port: 9200, Timeout: 5 * time.Second, TLS: &TLS{}, TokenFile: c.Dir + "/token"}, c.Fleets[0].Service)
}

func TestApprovalOfTheLeaderTakesAnyWayToKnowIt(t *testing.T) {
	for _, more := range []string{
		"rollout { approval = \"leader\" }\nservice \"etcd\" {}",
		"rollout {\napproval = \"leader\"\nlast = [\"a\"]\n}",
		"rollout {\napproval = \"leader\"\nlast_command = [\"./leader.sh\"]\n}",
	} {
		expect(t, ApproveLeader, mustLoad(t, fleetWith(more)).Fleets[0].Rollout.Approval)
	}
}

func TestFaultsOfServicesGatesAndHTTP(t *testing.T) {
	service := func(kind, lines string) string { return "service \"" + kind + "\" {\n" + lines + "\n}" }
	gate := func(lines string) string { return "health {\ngate \"g\" {\n" + lines + "\n}\n}" }
	https := func(lines string) string { return gate("http = \"https://${member.private_ip}/\"\n" + lines) }
	for _, tt := range []struct{ more, want string }{
		{service("mongo", ""), `did you mean "mongodb"?`},
		{service("Etcd", ""), `did you mean "etcd"?`},
		{service("redis", ""), "use elasticsearch, etcd, kafka, mongodb, opensearch or patroni"},
		{service("postgres", ""), `write service "patroni"`},
		{service("PostgreSQL", ""), `write service "patroni"`},
		{"service {}", "service takes one label"},
		{service("etcd", "") + "\n" + service("kafka", ""), "already has a service block on line 2"},
		{service("etcd", "port = 0"), "from 1 to 65535"},
		{service("etcd", "port = 65536"), "from 1 to 65535"},
		{service("etcd", "tls = true"), "tls is a block"},
		{service("etcd", `tls { cert_file = "c" }`), "tls needs key_file"},
		{service("etcd", `tls { key_file = "k" }`), "tls needs cert_file"},
		{service("etcd", `tls { ca_file = "-----BEGIN SECRET" }`), "looks like the secret itself"},
		{service("etcd", `tls { ca_file = "" }`), "must not be empty"},
		{service("etcd", `tls { server_name = "db:2379" }`), "without a scheme or a port"},
		{service("etcd", `username = "u"`), "needs password_file"},
		{service("etcd", `password_file = "p"`), "needs username"},
		{service("etcd", "username = \"u\"\npassword = \"SECRET\""), "as password_file"},
		{service("etcd", `password = "${SECRET}"`), "as password_file"},
		{service("opensearch", `token = "SECRET"`), "as token_file"},
		{service("kafka", `token_file = "t"`), "only for etcd, opensearch and elasticsearch"},
		{service("opensearch", "token_file = \"t\"\nusername = \"u\""), "keep one way to log in"},
		{`rollout { approval = "leader" }`, "add a service block, last or last_command"},
		{`hook "before_rotation" { ssm = ["true"] }`, "is about no member"},
		{`hook "after_rotation" {}`, "needs command, as in"},
		{gate(""), `gate "g" needs http, tcp, command or ssm`},
		{"health {\ngate \"\" { tcp = \"h:1\" }\n}", "gate needs a name"},
		{"health {\ngate \"g\" { tcp = \"h:1\" }\ngate \"g\" { tcp = \"h:2\" }\n}", `already a gate "g" on line 3`},
		{gate("tcp = \"h:1\"\ntls {}"), "tls: works only with http"},
		{gate("command = [\"x\"]\nheaders = { A = \"SECRET\" }"), "headers: works only with http"},
		{gate("command = [\"x\"]\nheader_files = { A = \"a\" }"), "header_files: works only with http"},
		{gate("ssm = [\"x\"]\ncondition = json.ok"), "condition: works only with http"},
		{gate("http = \"http://h/\"\ntls {}"), "write https://"},
		{https(`headers = ["A: SECRET"]`), "must be a map"},
		{https(`headers = { "A: SECRET" = "x" }`), "not a header's name"},
		{https(`headers = { A = "SECRET\n" }`), "has to be one line"},
		{https(`headers = { A = "" }`), "must not be empty"},
		{https(`headers = { x-a = "SECRET", X-A = "SECRET" }`), `"X-A" is set twice`},
		{https("headers = { a = \"SECRET\" }\nheader_files = { A = \"a\" }"), `"A" is in headers too`},
		{https(`header_files = { Authorization = "Bearer SECRET" }`), "looks like the secret itself"},
		{https(`header_files = { A = "${credentials}/../a" }`), `write "${credentials}/NAME"`},
		{https(`condition = "json.ok"`), ":5:13: condition: this says nothing of the answer; write it without quotes"},
		{https(`condition = true`), "says nothing of the answer"},
		{https(`condition = json.status == green`), `there is no variable "green"`},
		{https(`condition = try(jsno.ok, json.ok)`), `there is no variable "jsno"`},
		{https(`condition = can(lengt(json))`), `did you mean "length"?`},
		{https(`condition = json.ip == member.privateip`), `did you mean "private_ip"?`},
		{https(`condition = contains(json.roles)`), "Not enough function arguments"},
		{https(`condition = json.lag + 1`), "this gives a number"},
		{https(`condition = json.lag < "ten"`), "a number is required"},
		{https(`condition = json.late == []`), "take single values"},
	} {
		_, err := load(t, fleetWith(tt.more))
		e, ok := errors.AsType[*Error](err)
		if !ok || len(e.Problems) != 1 || !strings.Contains(e.Error(), tt.want) || strings.Contains(e.Error(), "SECRET") {
			t.Errorf("%s\nwant only %q, got:\n%v", tt.more, tt.want, err)
		}
	}
}
