// Package standin plays Terraform and AWS for fleets that are too large for the
// real program and the emulator. It knows the example fleet and the replace
// strategy, and fails whatever else it is asked.
package standin

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// The two images. The recordings have the same ids.
const (
	OldAMI = "ami-0aaaaaaaaaaaaaaaa"
	NewAMI = "ami-0bbbbbbbbbbbbbbbb"
)

// World is one account, and the Terraform states of its fleets.
type World struct {
	recordings recordings

	mu        sync.Mutex
	published string
	fleets    map[string]*fleet  // by the name of its directory
	instances map[string]*member // by id
	volumes   map[string]*member // by id
	launches  int
	tally     Tally
}

type fleet struct {
	members []*member
	serial  int
}

// member has exported fields for the templates.
type member struct {
	Key, Instance, AMI, Volume string
	Stopped, Detached          bool
}

// New returns a world without fleets, in which OldAMI is the published image.
func New() (*World, error) {
	recordings, err := readRecordings()
	return &World{
		recordings: recordings, published: OldAMI,
		fleets: map[string]*fleet{}, instances: map[string]*member{}, volumes: map[string]*member{},
		tally: Tally{AWS: map[string]int{}, Starts: map[string]int{}},
	}, err
}

// AddFleet adds healthy members on OldAMI, for Terraform to find in a directory of that name.
func (w *World) AddFleet(name string, members int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := &fleet{serial: 1}
	for n := range members {
		m := &member{Key: fmt.Sprint("m", n), Volume: fmt.Sprintf("vol-%017x", len(w.volumes))}
		w.launch(m, OldAMI)
		w.volumes[m.Volume], f.members = m, append(f.members, m)
	}
	w.fleets[name] = f
}

// launch gives a member a new instance with its volume. EC2 forgets the old one at once.
func (w *World) launch(m *member, ami string) {
	delete(w.instances, m.Instance)
	w.launches++
	m.Instance, m.AMI, m.Stopped, m.Detached = fmt.Sprintf("i-%017x", w.launches), ami, false, false
	w.instances[m.Instance] = m
}

// Publish makes NewAMI the published image.
func (w *World) Publish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.published = NewAMI
}

// Moved counts the members that serve on NewAMI.
func (w *World) Moved() (moved int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.instances {
		if m.AMI == NewAMI && !m.Stopped && !m.Detached {
			moved++
		}
	}
	return moved
}

// ServeHTTP answers AWS's calls, and the commands that Terraform hands on.
func (w *World) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	serve := w.serveAWS
	if in.URL.Path == terraformPath {
		serve = w.serveTerraform
	}
	var answer bytes.Buffer
	if err := serve(&answer, in); err != nil {
		// Not a server error, which the SDK would retry.
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = answer.WriteTo(out) // A client that has gone asks again.
}

// Tally is what a world has been asked.
type Tally struct {
	AWS         map[string]int // by "service:Action"
	Starts      map[string]int // of Terraform, by command
	LargestPlan int            // bytes of JSON
}

// Tally returns the counts so far.
func (w *World) Tally() Tally {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Tally{maps.Clone(w.tally.AWS), maps.Clone(w.tally.Starts), w.tally.LargestPlan}
}

// Calls returns the calls to one service, by action.
func (t Tally) Calls(service string) map[string]int {
	calls := map[string]int{}
	for name, n := range t.AWS {
		if action, ok := strings.CutPrefix(name, service+":"); ok {
			calls[action] = n
		}
	}
	return calls
}

// Since returns the calls and starts that came after an earlier tally.
func (t Tally) Since(earlier Tally) Tally {
	return Tally{AWS: growth(earlier.AWS, t.AWS), Starts: growth(earlier.Starts, t.Starts)}
}

func growth(from, to map[string]int) map[string]int {
	grown := map[string]int{}
	for name, n := range to {
		if n > from[name] {
			grown[name] = n - from[name]
		}
	}
	return grown
}

// known returns the members that some ids name.
func known(byID map[string]*member, ids []string) []*member {
	members := make([]*member, len(ids))
	for i, id := range ids {
		members[i] = byID[id]
	}
	return slices.DeleteFunc(members, func(m *member) bool { return m == nil })
}
