package safehcl

import "github.com/hashicorp/hcl/v2"

// ScreenJSON holds a file in HCL's JSON syntax to the limits of SkimConfig. It
// leaves faulty JSON for a parser to name.
func ScreenJSON(src []byte, filename string) hcl.Diagnostics {
	if f := (&scanner{src: src, max: skimmed}).json(); f != nil {
		return f.diagnostics(src, filename)
	}
	return nil
}

func (s *scanner) json() (f *fault) {
	for f == nil && s.at < len(s.src) {
		start, c := s.at, s.src[s.at]
		s.at++
		switch {
		case c == '{', c == '[':
			f = s.descend(start)
		case c == '}', c == ']':
			s.depth = max(0, s.depth-1)
		case c == '"':
			for ; s.at < len(s.src) && !s.skip(`"`); s.at++ {
				s.skip(`\`)
			}
		case s.digitAt(start):
			f = s.number(start)
		case c != ',':
			continue
		}
		if f == nil {
			f = s.count(start, 1)
		}
	}
	return f
}
