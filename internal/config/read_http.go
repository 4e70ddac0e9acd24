package config

import (
	"errors"
	"fmt"
	"maps"
	"net/textproto"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// readHTTP reads what a check can have besides its URL.
func readHTTP(s *section, c *Check, dir string) {
	c.Headers = textMap(s, "headers", `{ Host = "db.internal" }`, headerName, func(expr hclsyntax.Expression) string {
		value, _ := parseExpr(s, "headers", expr, headerValue)
		return value
	})
	c.HeaderFiles = textMap(s, "header_files", `{ Authorization = "${credentials}/api" }`, headerName, func(expr hclsyntax.Expression) string {
		return secretPathOf(s, "header_files", expr, dir)
	})
	for _, name := range slices.Sorted(maps.Keys(c.HeaderFiles)) {
		if _, twice := c.Headers[name]; twice {
			s.reject("header_files", fmt.Sprintf("%q is in headers too; remove one", name))
		}
	}
	c.TLS = readTLS(s, dir)
	if s.expr("condition") != nil {
		var err error
		if c.Condition, err = ParseCondition(s.source("condition")); err != nil {
			s.reject("condition", err.Error())
		}
	}

	if s.has("tcp") || s.has("command") || s.has("ssm") {
		for _, name := range []string{"headers", "header_files", "condition"} {
			if s.has(name) {
				s.reject(name, "works only with http; remove it")
			}
		}
		if c.TLS != nil {
			s.reject("tls", "works only with http; remove it")
		}
	} else if url, _ := c.HTTP.Render(sampleMember); c.TLS != nil && strings.HasPrefix(strings.ToLower(url), "http:") {
		s.reject("http", "the tls block would do nothing for an http:// URL; write https://")
	}
}

var headerToken = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

// headerName does not repeat a faulty name, which may be a whole header with its secret.
func headerName(text string) (string, error) {
	if !headerToken.MatchString(text) {
		return "", errors.New(`this is not a header's name; write it like "X-Api-Key", without a colon or spaces`)
	}
	return textproto.CanonicalMIMEHeaderKey(text), nil
}

func headerValue(text string) (string, error) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("a header's value has to be one line, without control characters")
	}
	return nonEmpty(text)
}
