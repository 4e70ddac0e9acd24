package standin

import (
	"net/http/httptest"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/rotatord/rotatord/internal/cloud"
)

func TestALargeFleetHasNoNoticesInOneCall(t *testing.T) {
	w, err := New()
	if err != nil {
		t.Fatal(err)
	}
	w.AddFleet("db", 1000)
	server := httptest.NewServer(w)
	defer server.Close()
	client := cloud.New(aws.Config{
		Region: "us-east-1", BaseEndpoint: &server.URL, HTTPClient: server.Client(),
		Credentials: credentials.NewStaticCredentialsProvider("testing", "testing", ""),
	})
	notices, err := client.Notices(t.Context())
	if calls := w.Tally().AWS; err != nil || len(notices) > 0 || calls["ec2:DescribeInstanceStatus"] != 1 {
		t.Errorf("got %v and error %v after %v", notices, err, calls)
	}
}
