package image

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const invisible = "is not visible in this account and region"

// candidate is an image on offer.
type candidate struct {
	Image // only its ID, if EC2 does not list it
	// Published is when a parameter first named it, or zero without a parameter.
	Published time.Time
}

// policy is everything besides the image itself that decides whether it qualifies.
type policy struct {
	MinAge   time.Duration
	Deny     []string
	Rejected []string
	Now      time.Time
}

// choose takes the first candidate that qualifies.
func choose(newestFirst []candidate, p policy) Choice {
	var choice Choice
	for _, c := range newestFirst {
		reason := p.objection(c)
		if reason == "" {
			choice.Image = c.Image
			break
		}
		choice.PassedOver = append(choice.PassedOver, PassedOver{ID: c.ID, Reason: reason})
	}
	return choice
}

// objection says why c does not qualify, or nothing if it does. Age comes last,
// since its reason suggests that waiting is enough.
func (p policy) objection(c candidate) string {
	switch {
	case slices.Contains(p.Deny, c.ID):
		return "is listed in deny"
	case slices.Contains(p.Rejected, c.ID):
		return "was rejected by an earlier rotation; name it with --ami to try it again"
	case c.State == "":
		return invisible
	case c.State != Available:
		return fmt.Sprintf("is %s, not available", c.State)
	case !c.Deprecated.IsZero() && !c.Deprecated.After(p.Now):
		return "was deprecated on " + c.Deprecated.UTC().Format(time.DateOnly)
	case p.MinAge == 0:
		// Not even a date that lies ahead of this host's clock holds it back.
		return ""
	case c.Created.IsZero():
		return fmt.Sprintf("has no creation date, and min_age is %s", span(p.MinAge))
	case p.Now.Sub(c.Created) < p.MinAge:
		return fmt.Sprintf("is %s old, and min_age is %s", span(p.Now.Sub(c.Created)), span(p.MinAge))
	case p.Now.Sub(c.Published) < p.MinAge:
		return fmt.Sprintf("was published %s ago, and min_age is %s", span(p.Now.Sub(c.Published)), span(p.MinAge))
	}
	return ""
}

// byCreation ranks images newest first. Among those of one instant the name
// decides, as names tend to end in a version, and then the id.
func byCreation(images []Image) []candidate {
	ranked := make([]candidate, len(images))
	for i, img := range images {
		ranked[i].Image = img
	}
	slices.SortFunc(ranked, func(a, b candidate) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.Name, a.Name), cmp.Compare(b.ID, a.ID))
	})
	return ranked
}

// span writes a duration as settings do, cut to its two largest units.
func span(d time.Duration) string {
	d = max(d, 0)
	hours, minutes, seconds := int(d.Hours()), int(d.Minutes())%60, int(d.Seconds())%60
	switch {
	case hours > 0 && minutes > 0:
		return fmt.Sprintf("%dh%dm", hours, minutes)
	case hours > 0:
		return fmt.Sprintf("%dh", hours)
	case minutes > 0 && seconds > 0:
		return fmt.Sprintf("%dm%ds", minutes, seconds)
	case minutes > 0:
		return fmt.Sprintf("%dm", minutes)
	}
	return fmt.Sprintf("%ds", seconds)
}
