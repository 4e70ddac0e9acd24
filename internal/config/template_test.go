package config

import "testing"

func TestValuesCannotChangeAnAddress(t *testing.T) {
	const refused = ""
	tests := []struct{ template, key, want string }{
		{"http://${member.private_ip}:8080/${member.fleet}/${member.zone}?i=${member.instance_id}&a=${member.ami}", "a", "http://192.0.2.1:8080/db/z?i=i-1&a=ami-1"},
		{"${member.key}.db.example:5432", "node-1.eu", "node-1.eu.db.example:5432"},
		{"http://h/nodes/${member.key}/ready", "eu/a b?#", "http://h/nodes/eu%2Fa%20b%3F%23/ready"},
		{"http://h?node=${member.key}", "a&admin=1", "http://h?node=a%26admin%3D1"},
		{"http://h/nodes/${member.key}/ready", "..", refused},
		{"http://h/nodes/${member.key}/ready", "", refused},
		{"http://${member.key}.db.example/", "other.example/", refused},
		{"http://h${member.key}/", "@other.example", refused},
		{"${member.key}:5432", "h:22", refused},
	}
	for _, tt := range tests {
		template, err := ParseTemplate(tt.template)
		if err != nil || !template.IsSet() {
			t.Fatalf("%s: set %t, %v", tt.template, template.IsSet(), err)
		}
		got, err := template.Render(Member{Fleet: "db", Key: tt.key, InstanceID: "i-1", AMI: "ami-1", PrivateIP: "192.0.2.1", Zone: "z"})
		if got != tt.want || (err != nil) != (tt.want == refused) {
			t.Errorf("%s with %q = %q (%v), want %q", tt.template, tt.key, got, err, tt.want)
		}
	}
}
