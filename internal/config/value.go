package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/rotatord/rotatord/internal/safehcl"
)

// parser turns the text of a value into what it means, or says how to write it.
type parser[T any] func(text string) (T, error)

// setting reads a single value. It gives fallback if the setting is absent or faulty.
func setting[T any](s *section, name string, fallback T, parse parser[T]) T {
	if expr := s.expr(name); expr != nil {
		if value, ok := parseExpr(s, name, expr, parse); ok {
			return value
		}
	}
	return fallback
}

// list reads a list, leaving out its faulty items.
func list[T any](s *section, name string, parse parser[T]) []T {
	expr := s.expr(name)
	if expr == nil {
		return nil
	}
	items, diags := hcl.ExprList(expr)
	if diags.HasErrors() {
		s.reject(name, `must be a list; write it like ["first", "second"]`)
	}
	var values []T
	for _, item := range items {
		if value, ok := parseExpr(s, name, item, parse); ok {
			values = append(values, value)
		}
	}
	return values
}

// filledList is list for a setting that makes no sense empty.
func filledList[T any](s *section, name string, parse parser[T]) []T {
	if s.has(name) {
		if items, diags := hcl.ExprList(s.body.Attributes[name].Expr); !diags.HasErrors() && len(items) == 0 {
			s.reject(name, "must not be empty; give at least one item")
		}
	}
	return list(s, name, parse)
}

// textMap reads a map, leaving out the entries whose keys are faulty.
func textMap(s *section, name, example string, parseKey parser[string], readValue func(hclsyntax.Expression) string) map[string]string {
	expr := s.expr(name)
	if expr == nil {
		return nil
	}
	object, ok := expr.(*hclsyntax.ObjectConsExpr)
	if !ok || len(object.Items) == 0 {
		s.reject(name, "must be a map with at least one entry; write it like "+example)
		return nil
	}
	values := map[string]string{}
	for _, item := range object.Items {
		key, ok := parseExpr(s, name, item.KeyExpr, parseKey)
		if _, twice := values[key]; twice {
			s.report(item.KeyExpr.Range(), fmt.Sprintf("%s: %q is set twice; remove one", name, key))
		}
		if value := readValue(item.ValueExpr); ok {
			values[key] = value
		}
	}
	return values
}

func parseExpr[T any](s *section, name string, expr hcl.Expression, parse parser[T]) (value T, ok bool) {
	if s.full() {
		return value, false
	}
	text, err := textOf(expr)
	if err == nil {
		value, err = parse(text)
	}
	if err != nil {
		s.report(expr.Range(), name+": "+err.Error())
	}
	return value, err == nil
}

// textOf evaluates a string, a number or a bool to its text, as Terraform converts them.
func textOf(expr hcl.Expression) (string, error) {
	if variables := expr.Variables(); len(variables) > 0 {
		_, bare := expr.(*hclsyntax.ScopeTraversalExpr)
		switch root := variables[0].RootName(); {
		case root == "member":
			return "", errors.New("${member.…} works only in http, tcp and condition; commands get $ROTATORD_MEMBER, $ROTATORD_PRIVATE_IP and more in their environment")
		case root == "credentials":
			return "", errors.New("${credentials} works only at the start of the path of a secret or a TLS file, such as token_file")
		case bare:
			return "", errors.New("settings have no variables; write text in double quotes")
		default:
			return "", fmt.Errorf("settings have no variable %q; write text in double quotes, and $${ for a literal ${", root)
		}
	}
	value, diags := expr.Value(nil)
	if diags.HasErrors() {
		return "", errors.New(safehcl.Describe(diags[0]))
	}
	if value.IsNull() {
		return "", errors.New("must not be null; give a value or leave it out")
	}
	value, err := convert.Convert(value, cty.String)
	if err != nil {
		return "", errors.New("must be a single value, without brackets or braces")
	}
	return value.AsString(), nil
}

func anyText(text string) (string, error) { return text, nil }

func nonEmpty(text string) (string, error) {
	if strings.TrimSpace(text) == "" {
		return "", errors.New("must not be empty; give a value or leave it out")
	}
	return text, nil
}

func boolean(text string) (bool, error) {
	if text != "true" && text != "false" {
		return false, fmt.Errorf("%q is not allowed; use true or false", text)
	}
	return text == "true", nil
}

func atLeast(least int) parser[int] {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, fmt.Errorf("%q is not allowed; use a whole number from %d up", text, least)
		}
		return n, nil
	}
}

func durationFrom(least time.Duration) parser[time.Duration] {
	return func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		if err == nil && d < least {
			err = fmt.Errorf("%q is too short; use %q or more", text, least)
		}
		return d, err
	}
}

var positiveDuration = durationFrom(time.Millisecond)

func enum[T ~string](allowed ...T) parser[T] {
	return func(text string) (T, error) {
		if slices.Contains(allowed, T(text)) {
			return T(text), nil
		}
		names := make([]string, len(allowed))
		for i, name := range allowed {
			names[i] = string(name)
		}
		return "", fmt.Errorf("%q is not allowed; %s", text, suggest(text, names))
	}
}

// matching accepts text of a form, which what describes.
func matching(pattern, what string) parser[string] {
	form := regexp.MustCompile(`^(?:` + pattern + `)$`)
	return func(text string) (string, error) {
		if !form.MatchString(text) {
			return "", fmt.Errorf("%q is not %s", text, what)
		}
		return text, nil
	}
}
