package cloud

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/inventory"
)

func TestNoticesAreTheRegionsEventsThatLieAhead(t *testing.T) {
	event := func(code, description string) string {
		return fmt.Sprintf("<item><code>%s</code><description>%s</description><notBefore>2026-01-02T03:04:05.000Z</notBefore></item>", code, description)
	}
	page := func(id, events, next string) answer {
		return answer{body: fmt.Sprintf("<instanceStatusSet><item><instanceId>%s</instanceId><eventsSet>%s</eventsSet></item></instanceStatusSet>%s", id, events, next)}
	}
	client, fake := newFake(t, actions{"DescribeInstanceStatus": inTurn(
		page("i-1", event("instance-stop", "[Completed] Degraded hardware")+event("instance-retirement", "Degraded hardware"), "<nextToken>more</nextToken>"),
		page("i-2", event("system-reboot", "Maintenance")+event("instance-reboot", "[Canceled] Maintenance"), ""),
	)})
	got, err := client.Notices(t.Context())
	must(t, err)
	date := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	equal(t, "notices", got, []inventory.Notice{
		{InstanceID: "i-1", Code: "instance-retirement", NotBefore: date}, {InstanceID: "i-2", Code: "system-reboot", NotBefore: date},
	})
	equal(t, "calls, one for each page", len(fake.calls), 2)
	equal(t, "stopped instances too", fake.calls[0].form.Get("IncludeAllInstances"), "true")
	equal(t, "codes", slices.Sorted(slices.Values(fake.calls[0].filters()["event.code"])),
		[]string{"instance-reboot", "instance-retirement", "instance-stop", "system-maintenance", "system-reboot"})
}
