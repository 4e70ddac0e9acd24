package cloud

import "testing"

func TestSubnetZones(t *testing.T) {
	client, fake := newFake(t, actions{"DescribeSubnets": always(`<subnetSet>
		<item><subnetId>subnet-1</subnetId><availabilityZone>us-east-1b</availabilityZone></item>
		</subnetSet>`)})
	got, err := client.SubnetZones(t.Context(), []string{"subnet-1", "subnet-gone"})
	must(t, err)
	equal(t, "zones", got, map[string]string{"subnet-1": "us-east-1b"})
	// As ids, one that is gone would fail the call.
	equal(t, "filter", fake.calls[0].list("Filter.1.Value"), []string{"subnet-1", "subnet-gone"})
}
