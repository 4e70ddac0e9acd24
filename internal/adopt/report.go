package adopt

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/rotatord/rotatord/internal/plain"
)

// Print writes the report for a person: the fleets, the diff, the proof, and what is left to do.
func (r Report) Print(w io.Writer) {
	for _, f := range r.Fleets {
		amis := map[string]bool{}
		for _, m := range f.Members {
			amis[m.AMI] = true
		}
		fmt.Fprintf(w, "Fleet %s is %s: %s on %s.\n", f.Name, f.Instances, plain.Count(len(f.Members), "member"), plain.Count(len(amis), "AMI"))
	}
	for _, c := range r.Changes {
		fmt.Fprintf(w, "\n%s", c.Diff)
	}
	if r.Proof != nil {
		r.Proof.print(w)
	}
	printNotes(w, "To do before the first rotation:", r.Notes, true)
	printNotes(w, "Worth a look:", r.Notes, false)

	switch {
	case len(r.Fleets) == 0:
		fmt.Fprintln(w, "\nNo fleet could be adopted yet. Nothing was written.")
	case r.Refused():
		fmt.Fprintln(w, "\nNothing was written.")
	case len(r.Changes) == 0:
		printList(w, "\nNothing to change. Next:", r.Next)
	case r.Written:
		printList(w, "\nWrote "+plain.Count(len(r.Changes), "file")+". Next:", r.Next)
	default:
		fmt.Fprintln(w, "\nNothing was written. Run again with --write to make these edits.")
	}
}

func (p Proof) print(w io.Writer) {
	if len(p.Problems) > 0 {
		printList(w, "\nThe edits failed their proof. A plan of a scratch copy says:", p.Problems)
		return
	}
	fmt.Fprintf(w, "\nProven on a scratch copy: the edits import %s, and create and destroy nothing.\n", plain.Count(p.Imports, "resource"))
	if len(p.Pending) > 0 {
		printList(w, "The next apply will also:", p.Pending)
	}
}

func printNotes(w io.Writer, title string, notes []Note, required bool) {
	notes = slices.DeleteFunc(slices.Clone(notes), func(n Note) bool { return n.Required != required })
	if len(notes) > 0 {
		fmt.Fprintf(w, "\n%s\n", title)
	}
	for _, n := range notes {
		where := n.File
		if n.Line > 0 {
			where += ":" + strconv.Itoa(n.Line)
		}
		if n.Address != "" && where != "" {
			where = " (" + where + ")"
		}
		fmt.Fprintf(w, "\n* %s: %s%s\n%s", n.Name, n.Address, where, indented(wrapped(n.Text), "  "))
		if n.Fix != "" {
			fmt.Fprintf(w, "\n%s", indented(n.Fix, "    "))
		}
		if n.Patch != "" {
			fmt.Fprintf(w, "\n%s", n.Patch) // not indented, so that patch can read it
		}
	}
}

func printList(w io.Writer, title string, items []string) {
	fmt.Fprintf(w, "%s\n%s\n", title, indented(strings.Join(items, "\n"), "  "))
}

func wrapped(text string) string {
	const width = 96
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
