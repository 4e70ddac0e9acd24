package config

import (
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
)

// Error is everything that is wrong with a settings file, or with a request for one of its fleets.
type Error struct {
	Path     string
	Problems []Problem // in file order
}

// Problem is one fault and what to do about it.
type Problem struct {
	Line, Column int // 0: the file as a whole
	Message      string
}

// Error gives a line for each problem, in the form that editors jump to.
func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		switch {
		case p.Line > 0:
			lines[i] = fmt.Sprintf("%s:%d:%d: %s", e.Path, p.Line, p.Column, p.Message)
		case e.Path != "":
			lines[i] = e.Path + ": " + p.Message
		default:
			lines[i] = p.Message
		}
	}
	return strings.Join(lines, "\n")
}

func fileError(path, message string) *Error {
	return &Error{Path: path, Problems: []Problem{{Message: message}}}
}

// shorten keeps both ends of a message that repeats a long value: the name of
// the setting, and what to do.
func shorten(message string) string {
	const end = 400
	if len(message) <= 3*end {
		return message
	}
	return strings.ToValidUTF8(message[:end]+" … "+message[len(message)-end:], "")
}

// nearest returns the known name that given is most likely a slip for, or "".
func nearest(given string, known []string) string {
	given = strings.ToLower(given)
	best, limit := "", min(3, 1+len(given)/3)
	for _, name := range known {
		if len(given) > 2*len(name)+limit {
			continue // too far off, and a long text is slow to compare
		}
		if distance := levenshtein.Distance(given, strings.ToLower(name), nil); distance <= limit {
			best, limit = name, distance-1
		}
	}
	return best
}

func suggest(given string, known []string) string {
	if name := nearest(given, known); name != "" {
		return fmt.Sprintf("did you mean %q?", name)
	}
	return "use " + oneOf(known)
}

func oneOf(names []string) string {
	if len(names) < 2 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}
