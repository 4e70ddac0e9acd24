package rotation_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rotatord/rotatord/internal/guard"
	"github.com/rotatord/rotatord/internal/inventory"
	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/rotation/port"
	"github.com/rotatord/rotatord/internal/slice"
	"github.com/rotatord/rotatord/internal/tfvars"
)

const (
	byTerraform = "terraform: "
	byColleague = "colleague: "
	byAdvice    = "as advised: "

	recordType = "aws_route53_record"
	targetType = "aws_lb_target_group_attachment"
	unrelated  = "aws_s3_bucket.logs"
)

// state maps each address to the id of the instance that it is or refers to.
type state map[string]resource

type resource struct {
	instance string
	volume   string
	tainted  bool
}

type terraform struct {
	state  state
	serial uint64
	lock   string
	locks  int
	onLock func(string)
	plans  map[string]savedPlan
}

type savedPlan struct {
	changes   []guard.Change
	refreshed state
	serial    uint64
}

func attachmentAddress(v *volume) string {
	return fmt.Sprintf("aws_volume_attachment.data[%q]", v.slot)
}
func volumeAddress(v *volume) string { return fmt.Sprintf("aws_ebs_volume.data[%q]", v.slot) }

// scriptFor returns the user data that the configuration gives a member.
func (w *world) scriptFor(key string) string {
	if !w.namesVolumes {
		return ""
	}
	return strings.Join(slice.Map(w.slots(key), func(v *volume) string { return w.state[volumeAddress(v)].volume }), " ")
}

// dependents returns the types of a member's resources that hold no data.
func (w *world) dependents() []string {
	if w.managedLB {
		return []string{recordType, targetType}
	}
	return []string{recordType}
}

func (w *world) provision() {
	w.state = state{}
	for _, m := range w.members {
		in, _ := w.launch(m, m.ami)
		w.enlist(m, in)
	}
}

// enlist makes an instance a member that serves, with all that belongs to it.
func (w *world) enlist(m member, in *instance) {
	in.power.set(w.now, inventory.Running)
	w.state[m.address()] = resource{instance: in.ID}
	for i := range m.volumes {
		in.held = append(in.held, fmt.Sprintf("vol-%s%d", m.key, i))
		v := &volume{id: fmt.Sprintf("vol-%s%d", m.key, i), member: m.key, device: "/dev/sd" + string(rune('f'+i))}
		v.slot = v.id
		v.holder.set(w.now, inventory.Holder{InstanceID: in.ID, Status: inventory.Attached})
		w.volumes, w.state[attachmentAddress(v)], w.state[volumeAddress(v)] = append(w.volumes, v), resource{instance: in.ID, volume: v.id}, resource{volume: v.id}
	}
	in.script = w.scriptFor(m.key)
	for _, kind := range w.dependents() {
		w.state[fmt.Sprintf("%s.db[%q]", kind, m.key)] = resource{instance: in.ID}
	}
	if w.balanced {
		in.target.set(w.now, "healthy")
	}
}

// refresh drops what is gone, as the provider's reads do.
func (w *world) refresh() state {
	s := maps.Clone(w.state)
	for address, r := range s {
		if r.volume != "" {
			continue
		}
		in := w.instance(r.instance)
		if strings.HasPrefix(address, guard.InstanceType) && !w.alive(in) || strings.HasPrefix(address, targetType) && in.target.at(w.now) != "healthy" {
			delete(s, address)
		}
	}
	for _, v := range w.volumes {
		if address := attachmentAddress(v); s[address].volume == v.id && v.holder.at(w.now).InstanceID != s[address].instance {
			delete(s, address)
		}
	}
	return s
}

// plan is Terraform's planning, for this one configuration.
func (w *world) plan(values tfvars.Values, req port.PlanRequest) (savedPlan, error) {
	s := w.refresh()
	targeted := func(address string) bool { return len(req.Targets) == 0 || slices.Contains(req.Targets, address) }
	// Dependencies are taken by resource: one dependent pulls in every member, unless a target names some instance of theirs.
	pulledIn := slices.ContainsFunc(req.Targets, func(t string) bool { return t != unrelated }) &&
		!slices.ContainsFunc(req.Targets, func(t string) bool { return strings.HasPrefix(t, guard.InstanceType) })
	var changes []guard.Change
	for _, m := range w.members {
		if _, parked := s[inventory.ParkedAddress("db", m.key)]; parked && len(req.Targets) == 0 {
			return savedPlan{}, &guard.PlanError{Diagnostics: []guard.Diagnostic{{Summary: "Instance cannot be destroyed"}}}
		}
		r, exists := s[m.address()]
		ami, id, in := values.AMI(m.key), r.instance, w.instance(r.instance)
		var edits []string
		if exists && (in.Type != w.code || w.drifted == m.key) {
			edits = append(edits, "instance_type")
		}
		if exists && in.script != w.scriptFor(m.key) {
			edits = append(edits, "user_data")
		}
		forced := w.forcesNew && len(edits) > 0
		switch {
		case !targeted(m.address()) && !pulledIn:
			id = w.state[m.address()].instance // it is not even refreshed
		case !exists || r.tainted || forced || slices.Contains(req.Replace, m.address()) || w.form == pinsOnly && in.AMI != ami:
			c := guard.Change{
				Address: m.address(), Type: guard.InstanceType, Action: guard.Create, Attrs: []string{"ami", "id"}, Unknown: []string{"id"},
				Before: guard.Object{ID: id}, After: guard.Object{AMI: ami, Subnet: m.zone, PrivateIP: plain.When(w.fixedIP, "fixed-"+m.key), Tags: map[string]string{"Name": m.key}},
			}
			if id = ""; exists {
				c.Action = guard.Replace
			}
			if w.job != "" {
				c.Attrs = append(c.Attrs, edits...)
			}
			if forced {
				c.ForcedBy = edits
			}
			changes = append(changes, c)
		case len(edits) > 0:
			changes = append(changes, guard.Change{
				Address: m.address(), Type: guard.InstanceType, Action: guard.Update, Attrs: edits,
				Before: guard.Object{ID: id}, After: guard.Object{ID: id, AMI: in.AMI, Tags: map[string]string{"Name": m.key}},
			})
		}
		for _, c := range w.planDependents(s, m, id) {
			if targeted(c.Address) {
				changes = append(changes, c)
			}
		}
	}
	if w.pending && targeted(unrelated) {
		changes = append(changes, guard.Change{Address: unrelated, Type: "aws_s3_bucket", Action: guard.Create})
	}
	return savedPlan{changes: changes, refreshed: s, serial: w.serial}, nil
}

// planDependents plans what hangs on a member's instance, whose id is empty if it is yet to be launched.
func (w *world) planDependents(s state, m member, id string) (changes []guard.Change) {
	add := func(kind, address string, object guard.Object) {
		r, exists := s[address]
		if exists && r.instance == id && r.volume == object.VolumeID {
			return
		}
		c := guard.Change{Address: address, Type: kind, Action: guard.Create, Attrs: []string{"instance"}, After: object}
		if c.After.InstanceID, c.After.Tags = id, map[string]string{"Name": m.key}; id == "" {
			c.Unknown = c.Attrs
		}
		if kind == targetType {
			c.After.Target = id
		}
		if exists {
			c.Action, c.Before = guard.Replace, object
			if c.Before.InstanceID, c.Before.VolumeID = r.instance, r.volume; kind == recordType {
				c.Action = guard.Update
			}
		}
		changes = append(changes, c)
	}
	for _, v := range w.volumes {
		if v.member != m.key || v.id != v.slot {
			continue
		}
		if s[volumeAddress(v)].volume == "" {
			changes = append(changes, guard.Change{Address: volumeAddress(v), Type: guard.VolumeType, Action: guard.Create})
		}
		add(guard.AttachmentType, attachmentAddress(v), guard.Object{VolumeID: s[volumeAddress(v)].volume, Device: v.device})
	}
	for _, kind := range w.dependents() {
		add(kind, fmt.Sprintf("%s.db[%q]", kind, m.key), guard.Object{})
	}
	return changes
}

// apply destroys and then creates. Every effect is a point at which it can be killed.
func (w *world) apply(ctx context.Context, plan savedPlan) (err error) {
	w.state = maps.Clone(plan.refreshed)
	w.serial++
	uploaded := maps.Clone(w.state)
	defer func() {
		if ctx.Err() != nil && w.remoteState {
			w.state = uploaded
		}
	}()
	for _, phase := range []struct {
		instances bool
		do        func(context.Context, guard.Change) error
	}{{false, w.destroy}, {true, w.destroy}, {true, w.create}, {false, w.create}} {
		for _, c := range plan.changes {
			if (c.Type == guard.InstanceType) != phase.instances {
				continue
			}
			if err := phase.do(ctx, c); err != nil {
				return err
			}
			if w.rand.IntN(4) == 0 {
				uploaded = maps.Clone(w.state)
			}
		}
	}
	return nil
}

// provider makes one call and waits for it as the provider does.
func (w *world) provider(ctx context.Context, what string, change func() error) error {
	if w.chance("apply error", w.faults.applyError) {
		return errors.New("the provider failed to " + what)
	}
	err := w.effect(ctx, what, change)
	if ctx.Err() == nil {
		w.now = w.now.Add(w.delay + 10*time.Second)
	}
	return err
}

func (w *world) destroy(ctx context.Context, c guard.Change) error {
	if c.Action != guard.Replace {
		return nil
	}
	in := w.instance(w.state[c.Address].instance)
	// A careful colleague stops the instance first. rotatord gets no such help.
	if w.actor == byColleague && in.power.at(w.now) == inventory.Running {
		_ = w.provider(ctx, "stop "+in.ID, func() error { return w.stopInstance(in) })
	}
	err := w.provider(ctx, "destroy "+c.Address, func() error {
		switch {
		case c.Type == guard.InstanceType:
			w.terminateInstance(in)
		case c.Type == targetType:
			in.target.set(w.now, "")
		case !w.skipDestroy:
			w.detachVolume(w.volume(c.Before.VolumeID), in)
		}
		return nil
	})
	if err == nil {
		delete(w.state, c.Address)
	}
	return err
}

func (w *world) create(ctx context.Context, c guard.Change) error {
	if c.Address == unrelated {
		w.pending = false
		return nil
	}
	if c.Type == guard.InstanceType && c.Action == guard.Update {
		w.drifted = ""
		return nil
	}
	if c.Type == guard.VolumeType || c.Type == guard.AttachmentType && c.After.VolumeID == "" {
		w.breach("an empty volume was made for " + c.Address)
		return nil
	}
	m := w.members[slices.IndexFunc(w.members, func(m member) bool { return m.key == c.After.Tags["Name"] })]
	in := w.instance(w.state[m.address()].instance)
	if c.Type == guard.InstanceType && w.chance("no capacity", w.faults.noCapacity) {
		w.now = w.now.Add(w.fleet.Terraform.ApplyTimeout)
		return port.ErrApplyTimeout
	}
	err := w.provider(ctx, "create "+c.Address, func() (err error) {
		switch c.Type {
		case guard.InstanceType:
			if in, err = w.launch(m, c.After.AMI); err == nil {
				in.script = w.scriptFor(m.key)
			}
		case guard.AttachmentType:
			err = w.attachVolume(w.volume(c.After.VolumeID), in)
		case targetType:
			err = w.registerTarget(in)
		}
		return err
	})
	if err != nil {
		return err
	}
	tainted := c.Type == guard.InstanceType && w.chance("tainted instance", w.faults.applyError)
	if w.state[c.Address] = (resource{instance: in.ID, volume: c.After.VolumeID, tainted: tainted}); tainted {
		return errors.New("the provider gave up on " + in.ID)
	}
	return nil
}

// colleagueApplies runs a plain apply from an up-to-date checkout, if Terraform lets it.
func (w *world) colleagueApplies() {
	plan, err := w.plan(w.remote, port.PlanRequest{})
	if w.job != "" && w.forewarned(plan) && w.batch() == nil { // they target all but the members
		rest := slice.Filter(plan.changes, func(c guard.Change) bool { return c.Type != guard.InstanceType || c.Action == guard.Create })
		plan, err = w.plan(w.remote, port.PlanRequest{Targets: append(guard.Addresses(rest), member{key: "none"}.address())})
	}
	// A colleague reads the plan, and does not apply one that a careless edit has filled with replacements.
	if err != nil || w.lock != "" || !w.remote.Equal(w.local) || w.tampered != nil || w.job != "" && w.forewarned(plan) {
		return
	}
	defer func(was string) { w.actor = was }(w.actor)
	w.actor = byColleague
	if len(plan.changes) > 0 && plan.changes[0].Address != unrelated {
		w.happened["colleague moved a member"]++
	}
	_ = w.apply(context.Background(), plan) // if it fails, that is one more thing for rotatord to find
}

// What follows is port.Terraform.

func (w *world) State(ctx context.Context) (inventory.State, error) {
	w.now = w.now.Add(time.Second)
	var s inventory.State
	for _, address := range slices.Sorted(maps.Keys(w.state)) {
		if r := w.state[address]; strings.HasPrefix(address, guard.InstanceType) {
			in := w.instance(r.instance)
			s.Instances = append(s.Instances, inventory.StateInstance{Address: address, ID: in.ID, AMI: in.AMI, Zone: in.Zone, PrivateIP: in.PrivateIP, Tainted: r.tainted})
		}
	}
	for _, v := range w.slots("") {
		if r, ok := w.state[volumeAddress(v)]; ok {
			s.Volumes = append(s.Volumes, inventory.StateVolume{Address: volumeAddress(v), ID: r.volume})
		}
		if r, ok := w.state[attachmentAddress(v)]; ok {
			s.Attachments = append(s.Attachments, inventory.Attachment{Address: attachmentAddress(v), VolumeID: r.volume, InstanceID: r.instance, Device: v.device})
		}
	}
	return s, ctx.Err()
}

// locked runs a command under the state lock, which only a remote backend keeps after a kill.
func (w *world) locked(ctx context.Context, command func() error) error {
	w.meanwhile(3 * time.Second)
	w.locks++
	id := "lock-" + strconv.Itoa(w.locks)
	if w.onLock(id); ctx.Err() != nil {
		return ctx.Err()
	}
	if w.lock != "" {
		return &port.LockedError{ID: w.lock, Who: "somebody"}
	}
	w.lock, w.actor = id, byTerraform
	err := errors.Join(w.moment(ctx), ctx.Err())
	if err == nil {
		err = command()
	}
	if w.actor = ""; ctx.Err() == nil || !w.remoteState {
		w.lock = ""
	}
	return err
}

func (w *world) Plan(ctx context.Context, req port.PlanRequest) (saved guard.Plan, err error) {
	values := w.local
	if req.Override != nil {
		values = *req.Override
	}
	var plan savedPlan
	if req.Rehearsal {
		w.meanwhile(5 * time.Second)
		plan, err = w.plan(values, req)
		return guard.Plan{Changes: plan.changes}, errors.Join(err, ctx.Err())
	}
	if err := w.locked(ctx, func() error { plan, err = w.plan(values, req); return err }); err != nil {
		return saved, err
	}
	handle := strconv.Itoa(w.locks)
	w.plans[handle] = plan
	return guard.Plan{Changes: plan.changes, Handle: handle}, nil
}

func (w *world) Apply(ctx context.Context, approved guard.Approved) error {
	plan, ok := w.plans[approved.Plan().Handle]
	return w.locked(ctx, func() error {
		if w.checkApply(plan, ok); plan.serial != w.serial {
			return errors.New("saved plan is stale")
		}
		return w.apply(ctx, plan)
	})
}

func (w *world) Discard(plan guard.Plan) { delete(w.plans, plan.Handle) }

func (w *world) editState(ctx context.Context, action string, addresses []string, edit func()) error {
	return w.locked(ctx, func() error {
		return w.effect(ctx, action+" "+strings.Join(addresses, " "), func() error {
			w.checkIntent(action)
			if _, ok := w.state[addresses[0]]; !ok {
				return errors.New("no matching objects found")
			}
			edit()
			for _, address := range addresses {
				delete(w.state, address)
			}
			w.serial++
			return nil
		})
	})
}

func (w *world) Move(ctx context.Context, from, to string) error {
	if _, taken := w.state[to]; taken {
		return errors.New("there is already a resource instance at that address")
	}
	return w.editState(ctx, "mv", []string{from}, func() { w.state[to] = w.state[from] })
}

func (w *world) Forget(ctx context.Context, addresses []string) error {
	return w.editState(ctx, "rm", addresses, func() {})
}

func (w *world) Import(ctx context.Context, address, id string) error {
	return w.locked(ctx, func() error {
		return w.provider(ctx, "import "+address+" "+id, func() error {
			w.checkIntent("import")
			if _, taken := w.state[address]; taken {
				return errors.New("resource already managed by Terraform")
			}
			w.state[address] = resource{volume: id}
			w.serial++
			return nil
		})
	})
}

func (w *world) OnWarning(func(string)) {}

func (w *world) OnLock(hear func(string)) { w.onLock = hear }

func (w *world) Unlock(ctx context.Context, id string) error {
	return w.effect(ctx, "force-unlock "+id, func() error {
		if w.happened["own stale lock"]++; !strings.HasPrefix(w.lock, "lock-") {
			w.breach("released somebody else's lock")
		}
		w.lock = ""
		return nil
	})
}

func (w *world) CommandLine(args ...string) string { return "terraform " + strings.Join(args, " ") }
