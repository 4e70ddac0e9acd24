package term

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rotatord/rotatord/internal/guard"
)

// Check writes a fleet's findings, how many more it accepts, and whether it could use the surge strategy.
func (p *Printer) Check(fleet string, findings []guard.Finding, accepted int, canSurge bool) {
	pg := p.page()
	errors := len(guard.Errors(findings))
	result := span{"ready to rotate", good}
	if errors > 0 {
		result = span{"cannot rotate", bad}
	}
	pg.add(span{fleet + ": ", strong}, result, span{" (" + tally(findings) + ")", plain})
	pg.findings(findings)
	pg.blank()
	if accepted > 0 {
		pg.field("Accepted", plain, count(accepted, "finding")+", which --json shows")
	}
	switch {
	case !canSurge:
		pg.field("Surge", caution, "not possible as the fleet stands")
	case errors > 0:
		pg.field("Surge", plain, "nothing found against it besides the errors above")
	default:
		pg.field("Surge", good, "possible")
	}
	pg.flush()
}

func tally(findings []guard.Finding) string {
	errors := len(guard.Errors(findings))
	var parts []string
	if errors > 0 {
		parts = append(parts, count(errors, "error"))
	}
	if warnings := len(findings) - errors; warnings > 0 {
		parts = append(parts, count(warnings, "warning"))
	}
	if len(parts) == 0 {
		return "no findings"
	}
	return strings.Join(parts, ", ")
}

// findings writes the errors first. Findings that differ only in their address are written once.
func (pg *page) findings(all []guard.Finding) {
	var distinct []guard.Finding
	addresses := map[guard.Finding][]string{}
	for _, f := range all {
		address := f.Address
		f.Address = ""
		if _, seen := addresses[f]; !seen {
			distinct = append(distinct, f)
		}
		addresses[f] = append(addresses[f], address)
	}
	for _, warnings := range []bool{false, true} {
		for _, f := range distinct {
			if f.Warning == warnings {
				pg.finding(f, addresses[f])
			}
		}
	}
}

func (pg *page) finding(f guard.Finding, addresses []string) {
	level := span{"error", bad}
	if f.Warning {
		level = span{"warning", caution}
	}
	place := f.File
	if f.File != "" && f.Line > 0 {
		place = fmt.Sprintf("%s:%d", f.File, f.Line)
	}
	pg.blank()
	pg.add(pad(2), level, pad(1), span{f.Name, strong}, pad(2), span{place, faint})
	if addresses = slices.DeleteFunc(addresses, func(a string) bool { return a == "" }); len(addresses) > 0 {
		pg.prose(line{pad(4)}, strong, some(addresses))
	}
	pg.prose(line{pad(4)}, plain, sentence(f.Cause))
	if f.Fix != "" {
		pg.prose(line{pad(4), {"Fix: ", good}}, plain, sentence(f.Fix))
	}
	if f.Snippet != "" {
		pg.blank()
		pg.verbatim(6, f.Snippet)
	}
}
