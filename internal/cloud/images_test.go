package cloud

import (
	"errors"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/image"
)

func TestSearchImages(t *testing.T) {
	client, fake := newFake(t, actions{"DescribeImages": always(`<imagesSet><item>
		<imageId>ami-1</imageId><name>db-1</name><imageState>available</imageState><architecture>x86_64</architecture>
		<creationDate>2026-01-02T00:00:00.000Z</creationDate><deprecationTime>2028-01-02T00:00:00.000Z</deprecationTime>
		<bootMode>uefi</bootMode><rootDeviceName>/dev/xvda</rootDeviceName><blockDeviceMapping>
			<item><deviceName>/dev/xvda</deviceName><ebs><volumeSize>30</volumeSize></ebs></item>
			<item><deviceName>/dev/sdb</deviceName><virtualName>ephemeral0</virtualName></item>
			<item><deviceName>/dev/sdf</deviceName><ebs><volumeSize>100</volumeSize></ebs></item>
		</blockDeviceMapping></item></imagesSet>`)})
	got, err := client.SearchImages(t.Context(), []string{"self"}, "db-*", map[string]string{"stage": "prod"})
	must(t, err)
	equal(t, "images", got, []image.Image{{
		ID: "ami-1", Name: "db-1", State: image.Available, Architecture: "x86_64", BootMode: "uefi",
		Created: time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), Deprecated: time.Date(2028, 1, 2, 0, 0, 0, 0, time.UTC),
		RootDevice: "/dev/xvda", RootSizeGiB: 30, Devices: []string{"/dev/sdf"},
	}})
	sent := fake.calls[0]
	equal(t, "owners", sent.list("Owner"), []string{"self"})
	equal(t, "filters", sent.filters(), map[string][]string{"name": {"db-*"}, "tag:stage": {"prod"}})
	equal(t, "deprecated, disabled", []string{sent.form.Get("IncludeDeprecated"), sent.form.Get("IncludeDisabled")}, []string{"true", "true"})
}

func TestParameter(t *testing.T) {
	client, _ := newFake(t, actions{"GetParameter": inTurn(
		answer{body: `{"Parameter":{"Value":"ami-1","Version":7,"LastModifiedDate":100,"Type":"String"}}`},
		answer{body: `{"Parameter":{"Value":"ciphertext","Type":"SecureString"}}`},
		answer{code: "ParameterNotFound"},
	)})
	got, err := client.Parameter(t.Context(), "/golden/db")
	must(t, err)
	equal(t, "version", got, image.Version{Number: 7, Value: "ami-1", Set: time.Unix(100, 0)})
	_, err = client.Parameter(t.Context(), "/golden/db")
	wantError(t, err, "is a SecureString")
	_, err = client.Parameter(t.Context(), "/golden/db")
	wantError(t, err, "/golden/db does not exist in eu-central-1")
}

func TestParameterHistoryIsReadAcrossPages(t *testing.T) {
	client, _ := newFake(t, actions{"GetParameterHistory": inTurn(
		answer{body: `{"Parameters":[{"Value":"ami-1","Version":1,"LastModifiedDate":100}],"NextToken":"more"}`},
		answer{body: `{"Parameters":[{"Value":"ami-2","Version":2,"LastModifiedDate":200}]}`},
	)})
	got, err := client.ParameterHistory(t.Context(), "arn:aws:ssm:eu-central-1:111122223333:parameter/golden/db")
	must(t, err)
	equal(t, "versions", got, []image.Version{{Number: 1, Value: "ami-1", Set: time.Unix(100, 0)}, {Number: 2, Value: "ami-2", Set: time.Unix(200, 0)}})
}

func TestParametersWithoutHistorySayWhy(t *testing.T) {
	client, _ := newFake(t, actions{"GetParameterHistory": refuse("AccessDeniedException")})
	for name, want := range map[string]string{
		"/aws/service/debian/release/13/latest/amd64": "as it is public",
		"/golden/db":        "allow ssm:GetParameterHistory",
		"/golden/db:stable": "selects one version",
	} {
		_, err := client.ParameterHistory(t.Context(), name)
		wantError(t, err, want)
		equal(t, "is ErrNoHistory", errors.Is(err, image.ErrNoHistory), true)
	}
}

func TestWhatAnImageMayBeLaunchedOn(t *testing.T) {
	client, _ := newFake(t, actions{
		"DescribeImages": always(`<imagesSet><item><imageAllowed>false</imageAllowed><instanceTypeSpecification>
			<supportedInstanceTypeSet><item><instanceType>t3.*</instanceType></item></supportedInstanceTypeSet>
			<unsupportedInstanceTypeSet><item><instanceType>t3.nano</instanceType></item></unsupportedInstanceTypeSet>
			</instanceTypeSpecification></item></imagesSet>`),
		"GetAllowedImagesSettings": inTurn(answer{body: "<state>enabled</state>"}, answer{body: "<state>audit-mode</state>"}),
	})
	got, err := client.Images(t.Context(), []string{"ami-1"})
	must(t, err)
	equal(t, "images", got, []image.Image{{Disallowed: true, ForTypes: []string{"t3.*"}, NotForTypes: []string{"t3.nano"}}})
	for _, want := range []bool{true, false} {
		enforced, err := client.EnforcesAllowedAMIs(t.Context())
		must(t, err)
		equal(t, "enforced", enforced, want)
	}
}
