package adopt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// variables names the two variables as one module knows them. A module that
// holds a single member is given that member's AMI, and has no old variable.
type variables struct{ new, old string }

// inputPrefix marks the inputs that adoption adds to a module.
const inputPrefix = "rotatord_"

// inputs names the variables of the module that holds hops[0]. They depend on
// nothing above it, so every call of the module agrees on them.
func inputs(hops []hop) variables {
	stem := inputPrefix
	for _, h := range hops {
		stem += identifier(h.name()) + "_"
	}
	if anyKeyed(hops) {
		return variables{stem + "ami_new", stem + "ami_old"}
	}
	return variables{new: stem + "ami"}
}

// keyAt returns the expression that a lookup at a hop must use as its key.
func (f *fleet) keyAt(i int) string {
	if anyKeyed(f.hops) {
		return f.hops[i].index()
	}
	return quote(f.members[0].Key)
}

// wire leads the root's variables down to the ami argument. The lookup happens
// at the last hop that has keys; hops above it pass on the pins that start with their own key.
func (d *decision) wire(e *editor, f *fleet, own variables) {
	for i, h := range f.hops {
		below := f.hops[i+1:]
		ami := "var." + own.new
		if len(below) == 0 && i > 0 {
			if refersTo(h.attr("ami"), ami) {
				return // another root that shares the module has been here
			}
			if before := h.attr("ami"); before != nil {
				// Callers that pass nothing keep the AMI that they had.
				ami = fmt.Sprintf("%[1]s != null ? %[1]s : %s", ami, h.text(before))
			}
		}
		if own.old != "" && !anyKeyed(below) {
			ami = fmt.Sprintf("lookup(var.%s, %s, %s)", own.old, f.keyAt(i), ami)
		}
		if len(below) == 0 {
			e.set(h.block, "ami", ami)
			return
		}
		next := inputs(below)
		args := [][2]string{{next.new, ami}}
		if next.old != "" && own.old != "" {
			args = append(args, [2]string{next.old, pinsBelow(h, own.old)})
		}
		setArguments(e, h.block, args)
		d.declareInputs(e, below[0], next)
		own = next
	}
}

func pinsBelow(h hop, old string) string {
	if !h.keyed() {
		return "var." + old
	}
	return fmt.Sprintf(`{ for key, ami in var.%s : trimprefix(key, %[2]s) => ami if startswith(key, %[2]s) }`, old, `"${`+h.index()+`}/"`)
}

// setArguments adds the arguments that a call lacks as one paragraph.
func setArguments(e *editor, call block, args [][2]string) {
	var added strings.Builder
	for _, arg := range args {
		if call.attr(arg[0]) != nil {
			e.set(call, arg[0], arg[1])
		} else {
			fmt.Fprintf(&added, "%s = %s\n", arg[0], arg[1])
		}
	}
	if added.Len() > 0 {
		e.addInside(call, added.String())
	}
}

func (d *decision) declareInputs(e *editor, h hop, v variables) {
	d.declare(e, h.in, v.new, fmt.Sprintf("description = %s\ntype = string\ndefault = null\n",
		quote("The AMI that rotatord has chosen for "+h.name()+". Null leaves the choice to this module.")))
	d.declare(e, h.in, v.old, fmt.Sprintf("description = %s\ntype = map(string)\ndefault = {}\n",
		quote("Members of "+h.name()+" that wait for their turn, and the AMI that each still runs.")))
}

func (d *decision) declareRoot(e *editor, v variables) {
	// With no default, an environment that has not been adopted fails to plan rather than launch from a wrong AMI.
	d.declare(e, d.src.root, v.new, fmt.Sprintf("description = %s\ntype = string\n",
		quote("The AMI of every member that is not pinned. rotatord writes it.")))
	d.declare(e, d.src.root, v.old, fmt.Sprintf("description = %s\ntype = map(string)\ndefault = {}\n",
		quote("Members that wait for their turn, and the AMI that each still runs. rotatord writes it.")))
}

func (d *decision) declare(e *editor, in *module, name, body string) {
	if name != "" && !in.declares("variable", name) {
		e.addAtEnd(d.ownFile(in, declarationsFile), fmt.Sprintf("variable %q {\n%s}\n", name, body))
	}
}

// trace follows the ami argument up to the root. It returns the root's
// variables if they already give each member its own AMI and feed nothing else.
func (d *decision) trace(f *fleet) (variables, bool) {
	v := variables{new: "ami"}
	for i, h := range slices.Backward(f.hops) {
		ami, pins := h.attr(v.new), h.attr(v.old)
		own := []hclsyntax.Expression{ami, pins}
		if v.old != "" {
			if v.old = passedPins(h, pins); v.old == "" {
				return variables{}, false
			}
		} else if args := arguments(ami, "lookup"); len(args) == 3 && (h.keyed() || !anyKeyed(f.hops)) && keyText(h, args[1]) == f.keyAt(i) {
			v.old, ami = variableName(args[0]), args[2]
		}
		if choice, ok := unwrap(ami).(*hclsyntax.ConditionalExpr); ok && strings.HasPrefix(variableName(choice.TrueResult), inputPrefix) {
			ami = choice.TrueResult
		}
		if v.new = variableName(ami); v.new == "" || h.keyed() && v.old == "" {
			return variables{}, false
		}
		if d.src.sharedVariable(h.in, v.new, own...) || v.old != "" && d.src.sharedVariable(h.in, v.old, own...) {
			return variables{}, false
		}
	}
	return v, v.old != ""
}

func passedPins(h hop, pins hclsyntax.Expression) string {
	if !h.keyed() {
		return variableName(pins)
	}
	if filter, ok := unwrap(pins).(*hclsyntax.ForExpr); ok && refersTo(filter, h.index()) {
		return variableName(filter.CollExpr)
	}
	return ""
}

func keyText(h hop, key hclsyntax.Expression) string {
	if args := arguments(key, "tostring"); len(args) == 1 {
		key = args[0]
	}
	return h.text(unwrap(key))
}

// reads reports whether the fleet's block in the root uses the variables, in whatever way.
func (f *fleet) reads(v variables) bool {
	var readsNew, readsOld bool
	name, _, _ := strings.Cut(v.new, ".")
	f.hops[0].eachExpression(func(e hclsyntax.Expression) {
		readsNew = readsNew || refersTo(e, "var."+name)
		readsOld = readsOld || refersTo(e, "var."+v.old)
	})
	return readsNew && (readsOld || v.old == "")
}

// ignoreChanges adds an attribute to a resource's ignore_changes.
func ignoreChanges(e *editor, b block, name string) {
	lifecycle, found := first(b.nested("lifecycle"))
	if !found {
		e.addInside(b, "lifecycle {\nignore_changes = ["+name+"]\n}\n")
		return
	}
	ignored := lifecycle.attr("ignore_changes")
	if ignored == nil {
		e.addInside(lifecycle, "ignore_changes = ["+name+"]\n")
		return
	}
	list, isList := ignored.(*hclsyntax.TupleConsExpr)
	if !isList || slices.ContainsFunc(list.Exprs, func(item hclsyntax.Expression) bool {
		quoted, _ := literal(item)
		return quoted == name || hcl.ExprAsKeyword(item) == name
	}) {
		return // it is listed, or the keyword all covers it
	}
	open := list.OpenRange.End
	switch {
	case len(list.Exprs) == 0:
		e.insert(b.file, open.Byte, name)
	case isBlank(b.file.src[open.Byte:b.file.lineEnd(open.Byte)]):
		e.insert(b.file, b.file.nextLine(open.Byte), b.file.indentAt(list.Exprs[0].Range().Start.Byte)+name+",\n")
	default:
		e.insert(b.file, open.Byte, name+", ")
	}
}
