package terraform

import (
	"strings"
	"testing"
)

func TestALaunchTellsWhichArgumentsAreUnknown(t *testing.T) {
	for _, c := range []struct{ after, unknown, want string }{
		{`{"tags": {"Name": "a"}}`, `{"key_name": true, "tags": {}, "vpc_security_group_ids": true}`, ""},
		{`{"tags": {"Name": "a"}}`, `{"tags": {"Peer": true}, "volume_tags": true}`, "tags volume_tags"},
		{`{"vpc_security_group_ids": ["sg-1", null]}`, `{"vpc_security_group_ids": [false, true]}`, "vpc_security_group_ids"},
		{`{"network_interface": [{"device_index": 0}]}`, `{"network_interface": [{"network_interface_id": true}]}`, "network_interface"},
		{`{"launch_template": [{"id": "lt-1", "version": "2"}]}`, `{"launch_template": [{"name": true}]}`, ""},
		{`{"launch_template": [{"id": "lt-1"}]}`, `{"launch_template": [{"name": true, "version": true}]}`, "launch_template"},
	} {
		launch, err := parseLaunch([]byte(c.after), []byte(c.unknown))
		if got := strings.Join(launch.Unknown, " "); err != nil || got != c.want {
			t.Errorf("%s with %s: %q, want %q; error %v", c.after, c.unknown, got, c.want, err)
		}
	}
}
