package dryrun

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rotatord/rotatord/internal/config"
	"github.com/rotatord/rotatord/internal/inventory"
)

const (
	idsPerCall = 100
	// keyTimeout is for a host that has a way to EC2 and none to KMS.
	keyTimeout = 20 * time.Second
)

// facts is all that judge needs.
type facts struct {
	Request
	settings config.Fleet

	tried     []Member
	originals map[string]Original // by instance
	disks     map[string]Disk     // by volume
	trials    []*trial
	readOnly  bool                // no trial counts, as a report's role may change nothing
	keys      map[string]keyFacts // by the name that a volume or the plan has for it
}

type keyFacts struct {
	Key
	// The last action that was tried, and its answer. If none was, the answer is that of the description.
	action  KeyAction
	answer  Answer
	unasked bool // KMS gave no answer
}

func (t *Trier) gather(ctx context.Context, req Request) (*facts, error) {
	f := &facts{Request: req, settings: t.settings, tried: req.Members}
	if req.Report {
		f.tried = sample(req.Members)
	}
	if err := t.describe(ctx, f); err != nil {
		return nil, err
	}
	for i := range f.tried {
		f.trials = append(f.trials, f.trialsOf(&f.tried[i])...)
	}
	if err := t.askEC2(ctx, f); err != nil || f.readOnly {
		return f, err
	}
	return f, t.askKMS(ctx, f)
}

func (t *Trier) describe(ctx context.Context, f *facts) (err error) {
	var instances, volumes []string
	for _, m := range f.tried {
		instances, volumes = append(instances, m.Instance.ID), append(volumes, inventory.VolumeIDs(m.Attachments)...)
	}
	if f.originals, err = t.cloud.Originals(ctx, instances); err != nil {
		return err
	}
	for _, original := range f.originals {
		volumes = append(volumes, original.RootVolume)
	}
	f.disks, err = t.cloud.Disks(ctx, volumes)
	return err
}

func (t *Trier) askEC2(ctx context.Context, f *facts) error {
	// One call of each action goes first, and alone: it shows whether the endpoint
	// honours DryRun, and whether the role may change anything at all.
	var first []*trial
	var rest [][]*trial
	for _, action := range harmlessFirst {
		trials := slices.DeleteFunc(slices.Clone(f.trials), func(tr *trial) bool { return tr.Action != action })
		if len(trials) == 0 {
			continue
		}
		if err := t.ask(ctx, trials[:1]); err != nil {
			return err
		}
		first, rest = append(first, trials[0]), append(rest, trials[1:])
	}
	if f.readOnly = f.Report && mayChangeNothing(first); f.readOnly {
		return nil
	}

	// EC2 has a rate limit for each action, of a few calls a second. So actions go
	// side by side, and each has one call in flight.
	g, ctx := errgroup.WithContext(ctx)
	for _, trials := range rest {
		g.Go(func() error {
			for together := range slices.Chunk(trials, perCall(trials)) {
				if err := t.ask(ctx, together); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

// perCall returns how many of these trials, all of one action, fit in a call.
func perCall(trials []*trial) int {
	if len(trials) > 0 && slices.Contains([]Action{Start, Monitor, Stop, Terminate}, trials[0].Action) {
		return idsPerCall
	}
	return 1
}

// ask gives trials of one action their answers.
func (t *Trier) ask(ctx context.Context, trials []*trial) error {
	call := trials[0].Call
	for _, other := range trials[1:] {
		call.Instances = slices.Concat(call.Instances, other.Instances)
	}
	answer, err := t.cloud.DryRun(ctx, call)
	switch {
	case err != nil:
		return err
	case answer == Answer{}:
		return fmt.Errorf("a dry run of ec2:%s for %s succeeded, so the endpoint ignores DryRun and may have carried it out; "+
			"see what it changed, and use an endpoint that honours DryRun", call.Action, trials[0].member.Address)
	}
	for i, tr := range trials {
		if len(trials) == 1 || answer.allowed() {
			tr.answer = answer
		} else if err := t.ask(ctx, trials[i:i+1]); err != nil { // One instance fails the call for all.
			return err
		}
	}
	return nil
}

func (t *Trier) askKMS(ctx context.Context, f *facts) error {
	f.keys = map[string]keyFacts{}
	reachable := true
	for i := range f.tried {
		for _, use := range f.keysOf(&f.tried[i]) {
			if _, asked := f.keys[use.key]; asked {
				continue
			}
			k := keyFacts{unasked: true}
			if reachable {
				k = t.askAbout(ctx, use.key, f.Account)
			}
			f.keys[use.key], reachable = k, !k.unasked
		}
	}
	return ctx.Err()
}

// askAbout makes no error of a KMS that does not answer: EC2 uses the key, and needs no way there from this host.
func (t *Trier) askAbout(ctx context.Context, key, account string) (k keyFacts) {
	ctx, cancel := context.WithTimeout(ctx, keyTimeout)
	defer cancel()
	var err error
	if k.Key, k.answer, err = t.cloud.Key(ctx, key); err == nil && k.isCustomers() {
		// A data key leaves nothing behind, so it shows at no risk whether the endpoint honours DryRun.
		for _, k.action = range []KeyAction{DataKey, Grant} {
			if k.answer, err = t.cloud.DryRunKey(ctx, k.action, k.ARN, account); !k.answer.allowed() {
				break
			}
		}
	}
	k.unasked = err != nil
	return k
}

// isCustomers reports whether the key is in order, and one whose use takes a right.
func (k keyFacts) isCustomers() bool { return k.ARN != "" && !k.AWSManaged && unusable[k.State] == "" }
