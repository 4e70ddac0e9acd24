package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/rotatord/rotatord/internal/safehcl"
)

// Member holds what a template or a condition may refer to.
type Member struct {
	Fleet, Key, InstanceID, AMI, PrivateIP, Zone string
}

func (m Member) fields() map[string]string {
	return map[string]string{
		"fleet": m.Fleet, "key": m.Key, "instance_id": m.InstanceID,
		"ami": m.AMI, "private_ip": m.PrivateIP, "zone": m.Zone,
	}
}

var fieldNames = slices.Sorted(maps.Keys(Member{}.fields()))

func knownField(name string) error {
	if !slices.Contains(fieldNames, name) {
		return fmt.Errorf("a member has no %q; %s", name, suggest(name, fieldNames))
	}
	return nil
}

// Template is a URL or a HOST:PORT that may refer to ${member.…}.
type Template struct{ parts []templatePart }

// templatePart is text, or the name of a member's field.
type templatePart struct{ text, field string }

// ParseTemplate reads a template as it is written between quotes in the settings.
func ParseTemplate(s string) (Template, error) {
	expr, diags := safehcl.ParseTemplate([]byte(s))
	if diags.HasErrors() {
		return Template{}, errors.New(safehcl.Describe(diags[0]))
	}
	return templateOf(expr)
}

func templateOf(expr hclsyntax.Expression) (Template, error) {
	var t Template
	for _, part := range templateParts(expr) {
		if literal, ok := part.(*hclsyntax.LiteralValueExpr); ok && literal.Val.Type() == cty.String {
			if text := literal.Val.AsString(); text != "" {
				t.parts = append(t.parts, templatePart{text: text})
			}
			continue
		}
		field := ""
		if path, diags := hcl.AbsTraversalForExpr(part); !diags.HasErrors() && len(path) == 2 && path.RootName() == "member" {
			if attr, ok := path[1].(hcl.TraverseAttr); ok {
				field = attr.Name
			}
		}
		if field == "" {
			return Template{}, fmt.Errorf("only text and ${member.NAME} can be used here, where NAME is %s", oneOf(fieldNames))
		}
		if err := knownField(field); err != nil {
			return Template{}, err
		}
		t.parts = append(t.parts, templatePart{field: field})
	}
	return t, nil
}

func templateParts(expr hclsyntax.Expression) []hclsyntax.Expression {
	switch expr := expr.(type) {
	case *hclsyntax.TemplateExpr:
		return expr.Parts
	case *hclsyntax.TemplateWrapExpr:
		return []hclsyntax.Expression{expr.Wrapped}
	}
	return []hclsyntax.Expression{expr}
}

// IsSet reports whether the settings gave the template.
func (t Template) IsSet() bool { return len(t.parts) > 0 }

var hostText = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// Render fills in a member. No value can change the structure of the result: in
// a path or a query it is escaped, and in a host or a port it must need no escape.
func (t Template) Render(m Member) (string, error) {
	fields, out := m.fields(), ""
	for _, part := range t.parts {
		if part.field == "" {
			out += part.text
			continue
		}
		value := fields[part.field]
		inHost := !strings.ContainsAny(strings.Replace(out, "://", "", 1), "/?#")
		switch {
		case value == "":
			return "", fmt.Errorf("member %q has no value for ${member.%s}", m.Key, part.field)
		case inHost && !hostText.MatchString(value), strings.Trim(value, ".") == "":
			return "", fmt.Errorf("${member.%s} is %q, which cannot stand at that place in an address; use another field or a command check", part.field, value)
		}
		out += strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	}
	return out, nil
}
