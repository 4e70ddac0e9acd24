package health

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

const (
	// keptOutput is far more than is shown, so that a URL's credentials are
	// found whole before the cut is made.
	keptOutput  = 16 << 10 // bytes
	shownOutput = 400      // characters
)

// tail keeps the last bytes that are written to it.
type tail struct {
	limit      int
	kept       []byte
	overflowed bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	if excess := len(t.kept) - t.limit; excess > 0 {
		t.kept = t.kept[:copy(t.kept, t.kept[excess:])]
		t.overflowed = true
	}
	return len(p), nil
}

func (t *tail) String() string { return string(t.kept) }

// withOutput adds the end of what a command printed to its error, if it has one.
func withOutput(err error, output string) error {
	if err == nil {
		return nil
	}
	if shown := excerpt(output); shown != "" {
		return fmt.Errorf("%w: %s", err, shown)
	}
	return err
}

var (
	colours  = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)
	urlUser  = regexp.MustCompile(`://[^/\s]*@`)
	urlQuery = regexp.MustCompile(`(://[^\s?]*)\?[^\s"']+`)
)

// excerpt makes one short line that is safe for a terminal, a log and Slack.
func excerpt(output string) string {
	var lines []string
	for line := range strings.Lines(colours.ReplaceAllString(output, "")) {
		if line = strings.TrimSpace(strings.Map(printable, line)); line != "" {
			lines = append(lines, line)
		}
	}
	text := strings.Join(lines, " | ")
	text = urlUser.ReplaceAllString(text, "://***@")
	text = urlQuery.ReplaceAllString(text, "$1?***")
	if runes := []rune(text); len(runes) > shownOutput {
		return "…" + string(runes[len(runes)-shownOutput:])
	}
	return text
}

func printable(r rune) rune {
	switch {
	case unicode.IsSpace(r):
		return ' '
	case unicode.IsPrint(r):
		return r
	}
	return -1
}
