package standin

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"text/template"
)

//go:embed answers.tmpl
var answersText string

// answers has a template for each action that is supported, named "service:Action".
var answers = template.Must(template.New("").Parse(answersText))

// services tells the query protocol's services apart, by the version of their API.
var services = map[string]string{"2016-11-15": "ec2", "2015-12-01": "elasticloadbalancing", "2011-06-15": "sts"}

// errDryRun is how EC2 says that a call is allowed.
var errDryRun = errors.New("<Response><Errors><Error><Code>DryRunOperation</Code></Error></Errors></Response>")

// subjects is what an answer is about.
type subjects struct {
	Members []*member
	Images  []publishedImage
	Newest  string
}

type publishedImage struct{ ID, Created string }

var images = []publishedImage{{OldAMI, "2024-01-01T00:00:00.000Z"}, {NewAMI, "2024-02-01T00:00:00.000Z"}}

func (w *World) serveAWS(out io.Writer, in *http.Request) error {
	if err := in.ParseForm(); err != nil {
		return err
	}
	form := in.PostForm
	call := services[form.Get("Version")] + ":" + form.Get("Action")
	if action, ok := strings.CutPrefix(in.Header.Get("X-Amz-Target"), "AmazonSSM."); ok {
		call = "ssm:" + action
	}
	// On loopback an answer can overtake its request, and the SDK then asks again. That is still one call.
	if strings.Contains(in.Header.Get("Amz-Sdk-Request")+";", "attempt=1;") {
		w.tally.AWS[call]++
	}

	if form.Get("DryRun") == "true" {
		return errDryRun
	}

	about := subjects{Newest: w.published}
	switch call {
	case "ec2:DescribeInstances":
		about.Members = known(w.instances, filter(form, "instance-id"))
		if amis := filter(form, "image-id"); len(amis) > 0 {
			about.Members = slices.DeleteFunc(slices.Collect(maps.Values(w.instances)), func(m *member) bool { return !slices.Contains(amis, m.AMI) })
		}
	case "ec2:DescribeInstanceStatus":
		about.Members = known(w.instances, list(form, "InstanceId"))
	case "ec2:DescribeVolumes":
		about.Members = known(w.volumes, filter(form, "volume-id"))
	case "ec2:DescribeImages":
		ids := filter(form, "image-id")
		about.Images = slices.DeleteFunc(slices.Clone(images), func(i publishedImage) bool { return !slices.Contains(ids, i.ID) })
	case "ec2:StopInstances":
		for _, m := range known(w.instances, list(form, "InstanceId")) {
			m.Stopped = true
		}
	case "ec2:DetachVolume":
		for _, m := range known(w.volumes, form["VolumeId"]) {
			m.Detached = true
		}
	}
	return answers.ExecuteTemplate(out, call, about)
}

// list returns the parameters name.1, name.2 and so on.
func list(form url.Values, name string) (values []string) {
	for n := 1; form.Has(fmt.Sprint(name, ".", n)); n++ {
		values = append(values, form.Get(fmt.Sprint(name, ".", n)))
	}
	return values
}

func filter(form url.Values, name string) []string {
	for n := 1; form.Has(fmt.Sprint("Filter.", n, ".Name")); n++ {
		if form.Get(fmt.Sprint("Filter.", n, ".Name")) == name {
			return list(form, fmt.Sprint("Filter.", n, ".Value"))
		}
	}
	return nil
}
