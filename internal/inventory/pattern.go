package inventory

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/rotatord/rotatord/internal/safehcl"
)

// Pattern is a Terraform address in which [*] stands for any instance key.
type Pattern struct {
	text string
	name string // the resource's, which is the key if there is no [*]
	re   *regexp.Regexp
}

const indexRE = `\[(\d+|"(?:[^"\\]|\\.)*")\]`

var anyIndex = regexp.MustCompile(indexRE)

// ParsePattern reads a pattern such as module.db[*].aws_instance.this[0].
func ParsePattern(text string) (Pattern, error) {
	if len(text) > safehcl.LongText {
		return Pattern{}, fmt.Errorf("%.40q… is longer than %d bytes; name one resource in each address", text, safehcl.LongText)
	}
	_, diags := safehcl.ParseTraversal([]byte(strings.ReplaceAll(text, "[*]", "[0]")))
	bare := Resource(strings.ReplaceAll(text, "[*]", ""))
	names := strings.Split(bare, ".")
	if diags.HasErrors() || len(names)%2 != 0 || strings.ContainsAny(bare, " \t\r\n[") {
		return Pattern{}, fmt.Errorf("%q is not an address such as aws_instance.db[*] or module.db[*].aws_instance.this[0]", text)
	}
	expr := strings.ReplaceAll(regexp.QuoteMeta(text), regexp.QuoteMeta("[*]"), indexRE)
	re, err := regexp.Compile("^" + expr)
	if err != nil {
		return Pattern{}, fmt.Errorf("%q is not an address: %w", text, err)
	}
	return Pattern{text: text, name: names[len(names)-1], re: re}, nil
}

// ParsePatterns reads several patterns.
func ParsePatterns(texts []string) (Patterns, error) {
	patterns := make(Patterns, len(texts))
	for i, text := range texts {
		var err error
		if patterns[i], err = ParsePattern(text); err != nil {
			return nil, err
		}
	}
	return patterns, nil
}

func (p Pattern) String() string { return p.text }

// Key returns the member key of an address that the pattern matches exactly.
func (p Pattern) Key(address string) (key string, ok bool) {
	match := p.re.FindStringSubmatch(address)
	if match == nil || match[0] != address {
		return "", false
	}
	if len(match) == 1 {
		return p.name, true
	}
	parts := match[1:]
	for i, part := range parts {
		if text, err := strconv.Unquote(part); err == nil {
			parts[i] = templateUnescaper.Replace(text)
		}
	}
	return strings.Join(parts, "/"), true
}

// Covers reports whether the pattern names an address or something that
// contains it, as an argument of -target does.
func (p Pattern) Covers(address string) bool {
	match := p.re.FindString(address)
	rest := address[len(match):]
	return match != "" && (rest == "" || rest[0] == '[' || rest[0] == '.')
}

// Patterns matches what any of its elements matches.
type Patterns []Pattern

// Key returns the key that the first matching pattern gives.
func (ps Patterns) Key(address string) (key string, ok bool) {
	for _, p := range ps {
		if key, ok := p.Key(address); ok {
			return key, true
		}
	}
	return "", false
}

// Covers reports whether any pattern covers an address.
func (ps Patterns) Covers(address string) bool {
	for _, p := range ps {
		if p.Covers(address) {
			return true
		}
	}
	return false
}

// Resource returns an address without its instance keys.
func Resource(address string) string { return anyIndex.ReplaceAllString(address, "") }

// ParkedResource is where a surge keeps an old instance in the state. It is at
// the root because inside a module, targeting a dependent would destroy it.
const ParkedResource = "aws_instance.rotatord_parked"

// ParkedAddress returns the parking place of one member, quoted as Terraform does.
func ParkedAddress(fleet, key string) string {
	return ParkedResource + "[" + string(hclwrite.TokensForValue(cty.StringVal(fleet+"/"+key)).Bytes()) + "]"
}

// ParkedKey returns the member of a fleet that a parking place is for.
func ParkedKey(fleet, address string) (key string, ok bool) {
	if place, ok := parkingPlace.Key(address); ok {
		return strings.CutPrefix(place, fleet+"/")
	}
	return "", false
}

var (
	parkingPlace, _ = ParsePattern(ParkedResource + "[*]")

	templateUnescaper = strings.NewReplacer("$${", "${", "%%{", "%{")
)
