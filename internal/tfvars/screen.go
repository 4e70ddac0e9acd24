package tfvars

import (
	"bytes"
	"regexp"
)

const (
	maxOperators = 1000
	// longLiteral is more bytes than any name, key or AMI id has.
	longLiteral = 1024
)

var heredocOpening = regexp.MustCompile(`^<<-?([\pL_][\pL\pN\pM_-]*)\r?\n`)

// screen makes a file safe for HCL's parser, which recurses without a limit
// (a stack overflow cannot be recovered from) and takes quadratic time over the
// lines of a heredoc, the digits of a number and unclosed comments. It refuses
// what nests too deep, and returns a copy in which long strings and heredocs
// are filled with x, so that every offset still holds. Other faults are left
// for the parser to name.
func screen(d *document) ([]byte, error) {
	s := screener{document: d, out: bytes.Clone(d.src)}
	return s.out, s.code(0, 0)
}

type screener struct {
	*document
	out       []byte
	at        int
	operators int
}

func (s *screener) sees(prefix string) bool { return bytes.HasPrefix(s.src[s.at:], []byte(prefix)) }

// code passes over expressions, up to and including closer.
func (s *screener) code(closer byte, depth int) (err error) {
	if depth > maxDepth {
		return s.tooDeep(s.at - 1)
	}
	for err == nil && s.at < len(s.src) {
		start, c := s.at, s.src[s.at]
		s.at++
		switch {
		case c == closer && depth > 0:
			return nil
		case c == '{':
			err = s.code('}', depth+1)
		case c == '[':
			err = s.code(']', depth+1)
		case c == '(':
			err = s.code(')', depth+1)
		case c == '"':
			err = s.quoted(depth)
		case c == '<' && s.sees("<"):
			err = s.heredoc(depth)
		case c == '#', c == '/' && s.sees("/"):
			err = s.lineComment()
		case c == '\r' && !s.sees("\n"):
			err = s.bareReturn(start)
		case c == '/' && s.sees("*"):
			length := bytes.Index(s.src[s.at+1:], []byte("*/"))
			if length < 0 {
				return s.errorf(start, "this comment is never closed; end it with */")
			}
			s.at += length + len("**/")
		case isWordByte(c):
			for s.at < len(s.src) && (isWordByte(s.src[s.at]) || s.src[s.at] == '.' || c > '9' && s.src[s.at] == '-') {
				s.at++
			}
			if s.at-start > longLiteral {
				return s.errorf(start, "this name or number is longer than %d bytes; write it in double quotes", longLiteral)
			}
		case c == '?', c == '*', c == '!', c == '-' && (s.at == len(s.src) || !isWordByte(s.src[s.at])):
			err = s.operator(start)
		}
	}
	return err
}

// lineComment refuses a comment that looks ended in an editor, but for HCL swallows the lines after it.
func (s *screener) lineComment() error {
	start := s.at
	s.at = lineEnd(s.src, start)
	if i := bytes.IndexByte(bytes.TrimRight(s.src[start:s.at], blanks), '\r'); i >= 0 {
		return s.bareReturn(start + i)
	}
	return nil
}

func (s *screener) bareReturn(at int) error {
	return s.errorf(at, "this line ends in a carriage return alone, which Terraform does not take for a line end; save the file with LF or CRLF")
}

func isWordByte(c byte) bool {
	return c >= 0x80 || c == '_' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// operator counts what makes the parser recurse without a bracket.
func (s *screener) operator(at int) error {
	if s.operators++; s.operators > maxOperators {
		return s.errorf(at, "the file has more than %d operators; write its values as literals", maxOperators)
	}
	return nil
}

func (s *screener) quoted(depth int) error {
	start := s.at
	for s.at < len(s.src) {
		switch {
		case s.src[s.at] == '"':
			s.blank(start, s.at)
			s.at++
			return nil
		case s.src[s.at] == '\n', s.src[s.at] == '\r':
			return s.unclosed(start)
		case s.sees(`\"`), s.sees(`\\`):
			s.at += 2
		default:
			if err := s.templateStep(depth); err != nil {
				return err
			}
		}
	}
	return s.unclosed(start)
}

func (s *screener) unclosed(start int) error {
	if i := bytes.IndexAny(s.src[start:s.at], "“”"); i >= 0 {
		return s.syntaxError(start+i, "")
	}
	return s.errorf(start-1, "this string is not closed on its line; end it with a double quote")
}

func (s *screener) heredoc(depth int) error {
	opening := s.at - 1
	match := heredocOpening.FindSubmatch(s.src[opening:])
	if match == nil {
		return s.errorf(opening, "a heredoc starts with <<WORD, and nothing may follow on that line, not even a space")
	}
	s.at = opening + len(match[0])
	for start := s.at; s.at < len(s.src); s.at++ {
		end := lineEnd(s.src, s.at)
		if end < len(s.src) && bytes.Equal(bytes.TrimSpace(s.src[s.at:end]), match[1]) {
			s.blank(start, s.at-1)
			s.at = end
			return nil
		}
		for s.at < len(s.src) && s.src[s.at] != '\n' {
			if err := s.templateStep(depth); err != nil {
				return err
			}
		}
	}
	return s.errorf(opening, "this heredoc is never closed; it needs %s on a line of its own, and a line end after that", match[1])
}

// templateStep passes over one byte of text, one escape or one interpolation.
func (s *screener) templateStep(depth int) error {
	switch {
	case s.sees("$${"), s.sees("%%{"):
		s.at += 3
	case s.sees("${"), s.sees("%{"):
		if err := s.operator(s.at); err != nil {
			return err
		}
		s.at += 2
		return s.code('}', depth+1)
	default:
		s.at++
	}
	return nil
}

func (s *screener) blank(start, end int) {
	if end-start > longLiteral {
		for i := start; i < end; i++ {
			s.out[i] = 'x'
		}
	}
}
