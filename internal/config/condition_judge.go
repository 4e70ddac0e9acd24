package config

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/rotatord/rotatord/internal/plain"
	"github.com/rotatord/rotatord/internal/safehcl"
)

// How much of an answer an error shows.
const (
	shownValues = 6
	shownValue  = 60  // characters
	shownFault  = 200 // characters
)

// Judge returns nil if the condition holds for a member's answer. Otherwise it
// says what it saw, leaving out any of the secrets that the answer repeats.
func (c Condition) Judge(ctx context.Context, body []byte, m Member, secrets []string) error {
	answer, err := decodeAnswer(body)
	if err != nil {
		return err
	}
	expr, err := c.parse()
	if err != nil {
		return err
	}
	endLoopsWith(ctx, expr)
	names := scope(answer, m.value())
	value, diags := expr.Value(names)
	holds, err := convert.Convert(value, cty.Bool)

	var verdict string
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("working out the condition: %w", context.Cause(ctx))
	case diags.HasErrors():
		verdict = "cannot be worked out (" + cut(hide(strings.TrimSuffix(safehcl.Describe(diags[0]), "."), secrets), shownFault) + ")"
	case err != nil || !holds.IsKnown() || holds.IsNull():
		verdict = "is neither true nor false"
	case holds.True():
		return nil
	default:
		verdict = "is false"
	}
	seen := c.seen(expr, names, secrets)
	return errors.New(plain.Line("the condition " + verdict + plain.When(len(seen) > 0, ": ") + strings.Join(seen, ", ")))
}

func decodeAnswer(body []byte) (cty.Value, error) {
	body = bytes.TrimPrefix(body, []byte(bom))
	if !json.Valid(body) {
		return cty.NilVal, errors.New("the answer is not JSON")
	}
	if diags := safehcl.ScreenJSON(body, ""); diags.HasErrors() {
		return cty.NilVal, fmt.Errorf("the answer is past a limit: %s", safehcl.Describe(diags[0]))
	}
	var answer ctyjson.SimpleJSONValue
	if answer.UnmarshalJSON(body) != nil {
		// The cause would quote the answer.
		return cty.NilVal, errors.New("the answer is JSON that cannot be read; an object in it may have a key twice")
	}
	return answer.Value, nil
}

// seen describes the values that the condition took from the answer.
func (c Condition) seen(expr hclsyntax.Expression, names *hcl.EvalContext, secrets []string) (seen []string) {
	for _, part := range nodesOf[hclsyntax.Expression](expr) {
		switch part.(type) {
		case *hclsyntax.ScopeTraversalExpr, *hclsyntax.RelativeTraversalExpr, *hclsyntax.IndexExpr, *hclsyntax.FunctionCallExpr:
		default:
			continue
		}
		if len(seen) == shownValues || !readsAnswer(part) {
			continue
		}
		value, diags := part.Value(names)
		if text, ok := scalar(value, secrets); ok && !diags.HasErrors() {
			name := strings.Join(strings.Fields(string(part.Range().SliceBytes(c.file()))), " ")
			if fact := cut(name, shownValue) + " is " + text; !slices.Contains(seen, fact) {
				seen = append(seen, fact)
			}
		}
	}
	return seen
}

func scalar(value cty.Value, secrets []string) (text string, ok bool) {
	switch {
	case !value.IsKnown():
		return "", false
	case value.IsNull():
		return "null", true
	case value.Type() == cty.String:
		return strconv.Quote(cut(hide(value.AsString(), secrets), shownValue)), true
	case value.Type() == cty.Bool:
		return strconv.FormatBool(value.True()), true
	case value.Type() == cty.Number:
		number, _ := value.AsBigFloat().Float64()
		return strconv.FormatFloat(number, 'g', 16, 64), true
	}
	return "", false
}

func hide(text string, secrets []string) string {
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	return text
}

func cut(text string, length int) string {
	if runes := []rune(text); len(runes) > length {
		return string(runes[:length]) + "…"
	}
	return text
}

// endLoopsWith makes loops give up once ctx has ended. They are as long as the
// answer makes them, which Restrain cannot know.
func endLoopsWith(ctx context.Context, expr hclsyntax.Expression) {
	for _, loop := range nodesOf[*hclsyntax.ForExpr](expr) {
		for _, part := range []*hclsyntax.Expression{&loop.KeyExpr, &loop.ValExpr, &loop.CondExpr} {
			if *part != nil {
				*part = interruptible{&hclsyntax.ParenthesesExpr{Expression: *part, SrcRange: (*part).Range()}, ctx.Err}
			}
		}
	}
}

type interruptible struct {
	*hclsyntax.ParenthesesExpr
	ended func() error
}

func (e interruptible) Value(names *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if e.ended() != nil {
		return cty.DynamicVal, nil
	}
	return e.Expression.Value(names)
}
