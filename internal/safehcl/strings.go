package safehcl

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// literal is a string or a heredoc that is being passed over.
type literal struct {
	start  int // of its text
	tokens int // counted before it
	pieces int
}

func (s *scanner) begin() literal { return literal{start: s.at, tokens: s.tokens} }

func (s *scanner) quoted() *fault {
	l := s.begin()
	for s.at < len(s.src) && s.src[s.at] != '\n' && s.src[s.at] != '\r' {
		switch s.src[s.at] {
		case '"':
			s.at++
			return s.finish(l, s.at-1)
		case '\\':
			if s.at++; s.at < len(s.src) && ' ' <= s.src[s.at] && s.src[s.at] < utf8.RuneSelf {
				s.at++
			}
		default:
			if f := s.step(&l); f != nil {
				return f
			}
		}
	}
	for _, quote := range []string{"”", "“"} {
		if i := bytes.Index(s.src[l.start:s.at], []byte(quote)); i >= 0 {
			return s.stray(l.start + i)
		}
	}
	return &fault{l.start - 1, "this string is not closed on its line; end it with a double quote"}
}

func (s *scanner) heredoc() *fault {
	opening := s.at - len("<<")
	s.skip("-")
	end := s.lineEnd()
	word := bytes.TrimSuffix(s.src[s.at:end], []byte("\r"))
	if end == len(s.src) || len(word) > LongText || !isName(word) {
		return &fault{opening, "a heredoc starts with <<WORD, and nothing may follow on that line, not even a space"}
	}
	s.at = end + 1
	for l := s.begin(); s.at < len(s.src); s.at++ {
		if end := s.lineEnd(); end < len(s.src) && s.closes(word, end) {
			text := s.at - 1
			s.at = end
			return s.finish(l, text)
		}
		for l.pieces++; s.at < len(s.src) && s.src[s.at] != '\n'; {
			if f := s.step(&l); f != nil {
				return f
			}
		}
	}
	return &fault{opening, fmt.Sprintf("this heredoc is never closed; it needs %s on a line of its own, and a line end after that", word)}
}

// closes reports whether the line that starts here is a heredoc's closing word.
func (s *scanner) closes(word []byte, end int) bool {
	return end-s.at >= len(word) && bytes.Equal(bytes.TrimSpace(s.src[s.at:end]), word)
}

func (s *scanner) bareTemplate() *fault {
	l := s.begin()
	for s.at < len(s.src) {
		if s.src[s.at] == '\n' {
			l.pieces++
		}
		if f := s.step(&l); f != nil {
			return f
		}
	}
	return s.finish(l, s.at)
}

// step passes over one character of text, one escape or one interpolation.
func (s *scanner) step(l *literal) *fault {
	switch c := s.src[s.at]; {
	case c == '$', c == '%':
		l.pieces++
		s.at++
		if s.skip("{") {
			if f := s.operator(s.at - len("${")); f != nil {
				return f
			}
			return s.nested('}')
		}
		if s.at+1 < len(s.src) && s.src[s.at] == c && s.src[s.at+1] == '{' {
			s.at += 2
		}
	case c == '\r' && !s.sees("\r\n"):
		return s.stray(s.at)
	case c < utf8.RuneSelf:
		s.at++
	default:
		_, size := utf8.DecodeRune(s.src[s.at:])
		if size == 1 {
			return s.stray(s.at)
		}
		s.at += size
	}
	return nil
}

// finish counts a literal whose text ends at end.
func (s *scanner) finish(l literal, end int) *fault {
	const ownTokens = 2 // its text and its end
	switch size := end - l.start; {
	case s.max.skim && size > LongText:
		for len(s.long) > 0 && s.long[len(s.long)-1].start > l.start {
			s.long = s.long[:len(s.long)-1] // it is inside this one
		}
		s.long, s.tokens = append(s.long, span{l.start, end}), l.tokens
		return s.count(l.start, ownTokens)
	case size > maxString:
		return pastLimit(l.start, "this text is longer than %d KB; put it in a file of its own", maxString>>10)
	case l.pieces > maxPieces:
		return pastLimit(l.start, "this text has more than %d lines and $ or %% signs; put it in a file of its own", maxPieces)
	}
	return s.count(l.start, ownTokens+l.pieces)
}

// blanked returns the input with x in place of its long strings.
func (s *scanner) blanked() []byte {
	out := bytes.Clone(s.src)
	for _, text := range s.long {
		copy(out[text.start:], bytes.Repeat([]byte("x"), text.end-text.start))
	}
	return out
}
