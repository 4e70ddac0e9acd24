package safehcl

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// scanner must tell code from text exactly as HCL's lexer does, or code could
// hide in what it takes for a string. Where faulty input would make the two
// part ways, it refuses. Other faults are left for the parser to name.
type scanner struct {
	src []byte
	max limits
	at  int

	depth, operators, tokens, blocks int
	long                             []span // the strings that a skim passes over
}

type span struct{ start, end int }

func (s *scanner) file() *fault {
	s.skip(bom)
	return s.code(0)
}

func (s *scanner) sees(prefix string) bool {
	return len(s.src)-s.at >= len(prefix) && string(s.src[s.at:s.at+len(prefix)]) == prefix
}

func (s *scanner) skip(prefix string) bool {
	seen := s.sees(prefix)
	if seen {
		s.at += len(prefix)
	}
	return seen
}

func (s *scanner) digitAt(at int) bool {
	return at < len(s.src) && '0' <= s.src[at] && s.src[at] <= '9'
}

// code passes over expressions, up to and including closer.
func (s *scanner) code(closer byte) (f *fault) {
	opened, outer, afterValue := s.at-1, s.operators, false
	for f == nil && s.at < len(s.src) {
		start, c, isValue := s.at, s.src[s.at], false
		s.at++
		switch {
		case c == ' ', c == '\t', c == '\r' && s.sees("\n"):
			continue
		case c == '\n':
			isValue = afterValue
		case c == '#', c == '/' && s.sees("/"):
			f, isValue = s.lineComment(), afterValue
		case c == '/' && s.skip("*"):
			f, isValue = s.blockComment(), afterValue
		case c == '}', c == ']', c == ')':
			if c != closer {
				return s.mismatch(start, opened)
			}
			return s.count(start, 1)
		case c == '{', c == '[', c == '(':
			f, isValue = s.bracket(c, afterValue), true
		case c == '"':
			f, isValue = s.quoted(), true
		case c == '<' && s.skip("<"):
			f, isValue = s.heredoc(), true
		case s.digitAt(start):
			f, isValue = s.number(start), true
		case c != '-' && isNameByte(c):
			f, isValue = s.name(start), true
		case c == ',', c == '=' && !s.sees("=") && !s.sees(">"):
			s.operators = outer // another expression begins
		case c == ':' && !s.sees(":"), c == '~', c == '-' && !afterValue && s.digitAt(s.at):
		case strings.IndexByte("=!<>", c) >= 0:
			s.skip("=")
			f = s.operator(start)
		case strings.IndexByte("+-*/%?:.&|", c) >= 0:
			f = s.operator(start)
		default:
			return s.stray(start)
		}
		afterValue = isValue
		if f == nil {
			f = s.count(start, 1)
		}
	}
	return f
}

func (s *scanner) count(at, tokens int) *fault {
	if s.tokens += tokens; s.tokens > s.max.tokens {
		return pastLimit(at, "the file has more than %d words, signs and lines; split it up", s.max.tokens)
	}
	return nil
}

// operator counts what deepens an expression without a bracket that stays open.
func (s *scanner) operator(at int) *fault {
	if s.operators++; s.operators > s.max.operators {
		return pastLimit(at, "this expression has more than %d operators and interpolations; write its value out", s.max.operators)
	}
	return nil
}

func (s *scanner) bracket(opener byte, afterValue bool) *fault {
	switch start := s.at - 1; {
	case opener == '(':
		return s.nested(')')
	case opener == '[':
		if afterValue { // an index
			if f := s.operator(start); f != nil {
				return f
			}
		}
		return s.nested(']')
	case afterValue:
		if s.blocks++; s.blocks > s.max.blocks {
			return pastLimit(start, "the file has more than %d blocks; split it up", s.max.blocks)
		}
		defer func(outer int) { s.operators = outer }(s.operators) // a block is part of no expression
	}
	return s.nested('}')
}

func (s *scanner) nested(closer byte) *fault {
	if f := s.descend(s.at - 1); f != nil {
		return f
	}
	f := s.code(closer)
	s.depth--
	return f
}

func (s *scanner) descend(at int) *fault {
	if s.depth++; s.depth > s.max.depth {
		return pastLimit(at, "values are nested more than %d deep; look for brackets that are not closed", s.max.depth)
	}
	return nil
}

func (s *scanner) mismatch(at, opened int) *fault {
	if s.depth == 0 {
		return &fault{at, fmt.Sprintf("this %c closes nothing; remove it, or add the bracket that opens it", s.src[at])}
	}
	return &fault{at, fmt.Sprintf("this %c does not match the %c on line %d; close that first", s.src[at], s.src[opened], Position(s.src, opened).Line)}
}

// stray refuses the first such character, as the parser would report every one.
func (s *scanner) stray(at int) *fault {
	r, _ := utf8.DecodeRune(s.src[at:])
	return &fault{at, cmp.Or(Lookalike(s.src[at:]), fmt.Sprintf("%q is not part of HCL; text goes in double quotes, and each value on a line of its own", r))}
}

// lineComment refuses a comment that looks ended in an editor, but for HCL swallows the lines after it.
func (s *scanner) lineComment() *fault {
	start := s.at
	s.at = s.lineEnd()
	if i := bytes.IndexByte(bytes.TrimRight(s.src[start:s.at], " \t\r"), '\r'); i >= 0 {
		return s.stray(start + i)
	}
	return nil
}

func (s *scanner) lineEnd() int {
	if i := bytes.IndexByte(s.src[s.at:], '\n'); i >= 0 {
		return s.at + i
	}
	return len(s.src)
}

func (s *scanner) blockComment() *fault {
	length := bytes.Index(s.src[s.at:], []byte("*/"))
	if length < 0 {
		return &fault{s.at - len("/*"), "this comment is never closed; end it with */"}
	}
	s.at += length + len("*/")
	return nil
}

func isNameByte(c byte) bool {
	return c >= utf8.RuneSelf || c == '_' || c == '-' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func (s *scanner) name(start int) *fault {
	ascii := s.src[start] < utf8.RuneSelf
	for ; s.at < len(s.src) && isNameByte(s.src[s.at]); s.at++ {
		ascii = ascii && s.src[s.at] < utf8.RuneSelf
	}
	switch word := s.src[start:s.at]; {
	case len(word) > LongText:
		return tooLong(start)
	case !ascii && !isName(word):
		odd := bytes.IndexFunc(word, func(r rune) bool { return r >= utf8.RuneSelf && !unicode.IsLetter(r) })
		return s.stray(start + max(odd, 0))
	}
	return nil
}

// isName is stricter than the lexer, which lets a broken character swallow the byte after it.
func isName(word []byte) bool {
	return utf8.Valid(word) && !bytes.HasPrefix(word, []byte(bom)) && hclsyntax.ValidIdentifier(string(word))
}

func tooLong(at int) *fault {
	return pastLimit(at, "this name or number is longer than %d bytes; write it in double quotes", LongText)
}

func (s *scanner) number(start int) *fault {
	for s.at-start <= LongText {
		if s.digitAt(s.at) || s.sees(".") && s.digitAt(s.at+1) {
			s.at++
			continue
		}
		// For the lexer, dots belong to a number if more of it follows them.
		rest := bytes.TrimLeft(s.src[s.at:min(len(s.src), start+LongText+4)], ".")
		next := min(len(s.src), start+LongText+4) - len(rest)
		if next-start > LongText || s.digitAt(next) {
			s.at = next
			continue
		}
		if len(rest) < 2 || rest[0]|0x20 != 'e' {
			return nil
		}
		digits := next + 1
		if rest[1] == '+' || rest[1] == '-' {
			digits++
		}
		if !s.digitAt(digits) {
			return nil
		}
		for s.at = digits; s.digitAt(s.at) && s.at-start <= LongText; {
			s.at++
		}
		if exponent, err := strconv.Atoi(string(s.src[digits:s.at])); err != nil || exponent > maxExponent {
			return pastLimit(start, "this number's exponent is beyond %d; if it is text, write it in double quotes", maxExponent)
		}
	}
	return tooLong(start)
}
