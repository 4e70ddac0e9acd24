package image

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Version is one value that an SSM parameter has had.
type Version struct {
	Number int64
	Value  string
	Set    time.Time
}

// ErrNoHistory means that SSM does not tell a parameter's earlier versions.
var ErrNoHistory = errors.New("the parameter's earlier versions cannot be read")

var amiID = regexp.MustCompile(`^ami-[0-9a-f]{8,17}$`)

// imageID reads a plain id, or the JSON in which ECS and EKS publish theirs.
func (v Version) imageID() (string, bool) {
	id := strings.TrimSpace(v.Value)
	var document struct {
		ImageID string `json:"image_id"`
	}
	if json.Unmarshal([]byte(id), &document) == nil {
		id = document.ImageID
	}
	return id, amiID.MatchString(id)
}

// byVersion ranks the images that versions name, the latest version first.
//
// An image that is named more than once ranks by its last mention and ages from
// its first. So a job that writes the same id every night starves nobody, and
// after a publisher went back from B to A, waiting out min_age never leads to B.
func byVersion(versions []Version) []candidate {
	latestFirst := slices.SortedFunc(slices.Values(versions), func(a, b Version) int {
		return cmp.Compare(b.Number, a.Number)
	})
	var ranked []candidate
	for _, v := range latestFirst {
		id, ok := v.imageID()
		if !ok {
			continue
		}
		if i := slices.IndexFunc(ranked, func(c candidate) bool { return c.ID == id }); i >= 0 {
			ranked[i].Published = v.Set
		} else {
			ranked = append(ranked, candidate{Image: Image{ID: id}, Published: v.Set})
		}
	}
	return ranked
}
