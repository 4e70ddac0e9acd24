package notify

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/rotatord/rotatord/internal/event"
	"github.com/rotatord/rotatord/internal/journal"
)

// matters reports whether Slack may have to hear of an event.
func matters(e event.Event, threaded bool) bool {
	switch e.Kind {
	case event.NewImage, event.Started, event.Resumed, event.BatchDone, event.BatchFailed:
		return true
	case event.Scheduled:
		return e.Notice != nil
	case event.Warning:
		return threaded && e.Rotation != ""
	case event.Ended:
		switch e.Outcome {
		case journal.Busy, journal.Invalid, journal.Declined:
			return false
		case journal.AwaitsPerson:
			return len(e.Findings) > 0 // without any, it only repeats an earlier run
		case journal.Interrupted, journal.Paused:
			return e.Rotation != ""
		}
		return true
	}
	return false
}

// urgent reports whether an event calls for a person.
func urgent(e event.Event) bool {
	switch e.Outcome {
	case journal.Failed, journal.Halted, journal.RolledBack, journal.Refused, journal.NeedsApproval, journal.AwaitsPerson:
		return true
	}
	return e.Urgent
}

// memory is what Slack has been told of a fleet.
type memory struct {
	Image string `json:"image,omitempty"` // the last one announced
	// Standing identifies how the last run ended, if nothing has moved since,
	// and Refusal the last refusal: a passing failure must not bring that back.
	Standing string `json:"standing,omitempty"`
	Refusal  string `json:"refusal,omitempty"`
	// Stuck names a rotation whose last run failed. Its retries are not news.
	Stuck   string `json:"stuck,omitempty"`
	Warning string `json:"warning,omitempty"`
	Thread  thread `json:"thread,omitzero"`
	// Notices lists the scheduled events that were announced, the oldest first.
	Notices []notice `json:"scheduled_events,omitempty"`
}

// notice is a scheduled event as it last stood.
type notice struct {
	ID     string `json:"id"`
	Urgent bool   `json:"urgent,omitempty"`
}

// maxNotices is more than a fleet has at once, or every tick would announce them anew.
const maxNotices = 2000

// thread is a rotation's message.
type thread struct {
	Rotation string  `json:"rotation"`
	Message  message `json:"message"`
}

// hear returns the memory after an event, and whether the event is news.
func (m memory) hear(e event.Event) (memory, bool) {
	switch e.Kind {
	case event.NewImage:
		news := m.Image != e.Target
		m.Image = e.Target
		return m, news
	case event.Resumed:
		if m.Stuck == e.Rotation {
			return m, false
		}
	case event.Warning:
		id := fingerprint(e)
		news := m.Warning != id
		m.Warning = id
		return m, news
	case event.BatchFailed:
		return m, true
	case event.Scheduled:
		return m.hearNotice(e)
	case event.Ended:
		return m.hearEnd(e)
	}
	m.Standing, m.Refusal, m.Stuck = "", "", ""
	return m, true
}

func (m memory) hearNotice(e event.Event) (memory, bool) {
	heard := notice{ID: fmt.Sprint(e.Notice.Instance, " ", e.Notice.Code, " ", e.Notice.NotBefore.Unix()), Urgent: e.Urgent}
	m.Notices = slices.Clone(m.Notices) // The caller goes back to its own if the post fails.
	i := slices.IndexFunc(m.Notices, func(n notice) bool { return n.ID == heard.ID })
	if i < 0 {
		m.Notices = append(m.Notices[max(0, len(m.Notices)+1-maxNotices):], heard)
		return m, true
	}
	news := heard.Urgent && !m.Notices[i].Urgent
	m.Notices[i] = heard
	return m, news
}

func (m memory) hearEnd(e event.Event) (memory, bool) {
	if e.Outcome == journal.UpToDate {
		m.Standing, m.Refusal, m.Stuck = "", "", ""
		return m, false
	}
	id := fingerprint(e)
	news := id != m.Standing && id != m.Refusal
	m.Standing, m.Stuck = id, ""
	switch e.Outcome {
	case journal.Refused:
		m.Refusal, m.Stuck = id, e.Rotation
	case journal.Failed:
		m.Stuck = e.Rotation
	}
	return m, news
}

// fingerprint is equal for events that say the same. It leaves out the texts of
// ends, which hold request ids, ages and times.
func fingerprint(e event.Event) string {
	hash := sha256.New()
	fmt.Fprintln(hash, e.Outcome, e.Rotation)
	if e.Outcome != journal.Failed { // A run can fail before it knows either.
		fmt.Fprintln(hash, e.Target+string(e.Purpose), e.Done)
	}
	if e.Kind == event.Warning {
		fmt.Fprintln(hash, e.Message)
	}
	for _, f := range e.Findings {
		fmt.Fprintln(hash, f.Name, f.Address)
	}
	return fmt.Sprintf("%.12x", hash.Sum(nil))
}

// memories holds each fleet's memory, in files too if it has a dir.
type memories struct {
	dir     string
	byFleet map[string]memory
}

func (ms memories) path(fleet string) string {
	return filepath.Join(ms.dir, url.PathEscape(fleet)+".json")
}

// load takes a missing or damaged file as empty: at worst something is said twice.
func (ms memories) load(fleet string) memory {
	m, known := ms.byFleet[fleet]
	if known || ms.dir == "" {
		return m
	}
	if data, err := os.ReadFile(ms.path(fleet)); err != nil || json.Unmarshal(data, &m) != nil {
		m = memory{}
	}
	ms.byFleet[fleet] = m
	return m
}

func (ms memories) save(fleet string, m memory) error {
	if reflect.DeepEqual(ms.byFleet[fleet], m) {
		return nil
	}
	ms.byFleet[fleet] = m
	if ms.dir == "" {
		return nil
	}
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(ms.dir, 0o750); err != nil {
		return err
	}
	return renameio.WriteFile(ms.path(fleet), data, 0o640)
}
