package dryrun

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/image"
	"github.com/rotatord/rotatord/internal/inventory"
)

const (
	account = "111122223333"
	keyARN  = "arn:aws:kms:eu-west-1:" + account + ":key/k"
	roleARN = "arn:aws:iam::" + account + ":role/db"
)

var (
	wouldSucceed = Answer{Code: "DryRunOperation"}
	bareDenial   = Answer{"UnauthorizedOperation", "You are not authorized to perform this operation. Encoded authorization failure message: c2VjcmV0"}
)

// denialOf is worded as EC2's are. A resource that is no ARN is one of EC2's.
func denialOf(action, resource, reason string) Answer {
	if !strings.HasPrefix(resource, "arn:") {
		resource = "arn:aws:ec2:eu-west-1:" + account + ":" + resource
	}
	return Answer{"UnauthorizedOperation", fmt.Sprintf("You are not authorized to perform this operation. User: arn:aws:sts::%s:assumed-role/r/s "+
		"is not authorized to perform: %s on resource: %s %s. Encoded authorization failure message: c2VjcmV0", account, action, resource, reason)}
}

func notAllowed(action, resource string) Answer {
	return denialOf(action, resource, "because no identity-based policy allows the "+action+" action")
}

// world is a fleet, and an account that allows all that a test does not take away.
type world struct {
	Request
	settings config.Fleet
	original Original
	disks    map[string]Disk

	answers map[Action]func(Call) Answer
	ec2Err  error

	key        Key
	keyAnswers map[KeyAction]Answer // at "", that of the description
	kmsErr     error

	mu       sync.Mutex
	calls    []Call
	keyCalls []KeyAction
}

func newWorld(members int) *world {
	w := &world{
		Request: Request{Account: account}, settings: config.Fleet{Name: "db"},
		original: Original{RootVolume: "vol-root"}, disks: map[string]Disk{}, answers: map[Action]func(Call) Answer{},
		key:        Key{ARN: keyARN, State: "Enabled"},
		keyAnswers: map[KeyAction]Answer{DataKey: {Code: "DryRunOperationException"}, Grant: {Code: "DryRunOperationException"}},
	}
	w.settings.Rollout.Snapshot = true
	for n := range members {
		id, tags := fmt.Sprint("i-", n), map[string]string{"Name": fmt.Sprint("db-", n)}
		w.Members = append(w.Members, Member{
			Member: inventory.Member{
				Key: fmt.Sprint(n), Address: fmt.Sprintf("aws_instance.db[%d]", n),
				Instance: inventory.Instance{ID: id, Power: inventory.Running, Type: "t3.small", Subnet: "subnet-old", Tags: tags},
				Attachments: []inventory.Attachment{
					{VolumeID: fmt.Sprint("vol-f", n), Device: "/dev/sdf"}, {VolumeID: fmt.Sprint("vol-g", n), Device: "/dev/sdg"},
				},
			},
			Next:  &guard.Object{AMI: "ami-new", InstanceType: "t3.micro", Subnet: "subnet-1", Tags: tags},
			Image: image.Image{ID: "ami-new"},
		})
	}
	return w
}

func (w *world) answer(a Answer, actions ...Action) {
	for _, action := range actions {
		w.answers[action] = func(Call) Answer { return a }
	}
}

func (w *world) try(t *testing.T) []guard.Finding {
	t.Helper()
	found, err := New(w.settings, w).Try(t.Context(), w.Request)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func (w *world) callsOf(action Action) []Call {
	return slices.DeleteFunc(slices.Clone(w.calls), func(c Call) bool { return c.Action != action })
}

func (w *world) Originals(_ context.Context, ids []string) (map[string]Original, error) {
	originals := map[string]Original{}
	for _, id := range ids {
		originals[id] = w.original
	}
	return originals, nil
}

func (w *world) Disks(context.Context, []string) (map[string]Disk, error) { return w.disks, nil }

func (w *world) DryRun(_ context.Context, call Call) (Answer, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, call)
	if answer := w.answers[call.Action]; answer != nil {
		return answer(call), nil
	}
	return wouldSucceed, w.ec2Err
}

func (w *world) Key(context.Context, string) (Key, Answer, error) {
	w.keyCalls = append(w.keyCalls, "")
	if answer, refused := w.keyAnswers[""]; refused || w.kmsErr != nil {
		return Key{}, answer, w.kmsErr
	}
	return w.key, Answer{}, nil
}

func (w *world) DryRunKey(_ context.Context, action KeyAction, _, _ string) (Answer, error) {
	w.keyCalls = append(w.keyCalls, action)
	return w.keyAnswers[action], nil
}
