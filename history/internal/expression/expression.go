// Package expression runs CEL expressions on stored manifests. It decodes only the fields that
// an expression reads, so that judging a record costs less than fetching it.
package expression

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
)

// costLimit is for one record. Kubernetes gives an expression in an admission policy the same.
const costLimit = 1_000_000

const help = `An expression reads object, oldObject, change and user, and is true or false. For example:
  object.spec.replicas > 3 && change == "updated"`

// ErrUnknownUser means that the result depends on a user who is not known.
var ErrUnknownUser = errors.New("the user is not known")

// Input is one record as an expression sees it.
type Input struct {
	// Object is the manifest, which for a deletion is the final state. OldObject is the one before, or nil.
	Object, OldObject []byte
	Change            record.Type
	User              string
	// UserUnknown is true for a change that anyone may have made.
	UserUnknown bool
}

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	// ReadsOldObject, ReadsChange and ReadsUser say which variables the expression has.
	ReadsOldObject, ReadsChange, ReadsUser bool

	program cel.Program
	// words has the expression's field names and strings. Each is true unless it only stands in has().
	words map[string]bool
	// namesDigest is true if the expression has a digest in it, and so knows what it reads.
	namesDigest bool
	// expectsNull is true if the expression compares object with null.
	expectsNull bool
	// strictLoop is true for filter, map and the like. Unlike exists and all, they fail if any one item lacks a field.
	strictLoop bool

	mu     sync.Mutex
	fields field
	// redacted is a field that the present evaluation has read, and whose digest cannot stand in for its value.
	redacted *field
	// hideRedacted makes such a field read as unknown.
	hideRedacted bool
	// uneven is a field that it has found in some items of a list, and not in others.
	uneven *field
	// failedCall is its first call to a function or an operator that failed.
	failedCall  error
	evaluations int
	// lacked has the keys that evaluations have failed on.
	lacked map[string]bool
}

// Compile checks an expression. Its error shows the place and an example.
func Compile(text string) (*Program, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the expression is empty\n" + help)
	}
	// The environment is made only here, as the services share the program's memory and need none.
	env, err := cel.NewEnv(
		cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType),
		cel.Variable("change", cel.StringType), cel.Variable("user", cel.StringType),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		ext.Strings(), ext.Lists(), ext.Sets(), ext.TwoVarComprehensions(), ext.Network(), cel.Lib(quantityLibrary{}),
	)
	if err != nil {
		return nil, err
	}
	checked, issues := env.CompileSource(common.NewStringSource(text, "expression"))
	if issues.Err() != nil {
		return nil, fmt.Errorf("\n%w\n%s", issues.Err(), help)
	}
	if result := checked.OutputType(); result.Kind() != types.BoolKind && result.Kind() != types.DynKind {
		return nil, fmt.Errorf("the expression gives a value of type %s\n%s", result, help)
	}
	p := &Program{words: map[string]bool{}, lacked: map[string]bool{}}
	p.fields.program = p
	ast.PreOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		p.note(e)
		err = errors.Join(err, checkChange(e))
	}))
	if err != nil {
		return nil, err
	}
	p.program, err = env.Program(checked, cel.CostLimit(costLimit), cel.CostTracking(callObserver{p}), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, help)
	}
	return p, nil
}

// note learns from one node of the expression what it reads.
func (p *Program) note(e ast.Expr) {
	switch e.Kind() {
	case ast.IdentKind:
		p.ReadsOldObject = p.ReadsOldObject || e.AsIdent() == "oldObject"
		p.ReadsChange = p.ReadsChange || e.AsIdent() == "change"
		p.ReadsUser = p.ReadsUser || e.AsIdent() == "user"
	case ast.CallKind:
		if literal := comparedWith(e, "object"); literal != nil && literal.Type() == types.NullType {
			p.expectsNull, p.ReadsChange = true, true
		}
	case ast.ComprehensionKind:
		_, absorbsErrors := e.AsComprehension().AccuInit().AsLiteral().(types.Bool)
		p.strictLoop = p.strictLoop || !absorbsErrors
	case ast.SelectKind:
		name := e.AsSelect().FieldName()
		p.words[name] = p.words[name] || !e.AsSelect().IsTestOnly()
	case ast.LiteralKind:
		if text, ok := e.AsLiteral().(types.String); ok {
			p.words[string(text)] = true
			p.namesDigest = p.namesDigest || strings.HasPrefix(string(text), "hmac-sha256") || manifest.IsDigest(string(text))
		}
	}
}

// comparedWith returns the literal that e compares a variable with, or nil if e is anything else.
func comparedWith(e ast.Expr, variable string) ref.Val {
	if name := e.AsCall().FunctionName(); name == operators.Equals || name == operators.NotEquals {
		sides := e.AsCall().Args()
		for i, side := range sides {
			if side.AsIdent() == variable {
				return sides[1-i].AsLiteral()
			}
		}
	}
	return nil
}

// checkChange refuses a comparison such as change == "DELETE", which would silently match nothing.
func checkChange(e ast.Expr) error {
	changes := []record.Type{record.Created, record.Updated, record.Deleted, record.Snapshot, record.Started, record.Stopped}
	if text, ok := comparedWith(e, "change").(types.String); ok && !slices.Contains(changes, record.Type(text)) {
		return fmt.Errorf("change is never %q: it is one of %q", string(text), changes)
	}
	return nil
}

// Match reports whether the expression is true. It is false for an object that
// lacks a field that the result depends on. An error means that there is no telling.
func (p *Program) Match(in Input) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hideRedacted = false
	v := &variables{object: p.fields.value(in.Object), oldObject: p.fields.value(in.OldObject), change: types.String(in.Change)}
	v.user = types.String(in.User)
	if in.Change == record.Deleted {
		// Admission gives a deletion a null object. Whoever does not ask about that selects objects, and wants their deletions too.
		if v.oldObject = v.object; p.expectsNull {
			v.object = types.NullValue
		}
	}
	matched, err := p.evaluate(v)
	// CEL passes an unknown value on to the result only if the result depends on it.
	if redacted := p.redacted; redacted != nil {
		p.hideRedacted = true
		if again, err := p.evaluate(v); err != nil || again != matched {
			return false, fmt.Errorf("it reads %s, of which the log holds only a digest", cmp.Or(redacted.path(), "a field"))
		}
	}
	if !matched && err == nil && in.UserUnknown && p.ReadsUser {
		v.user = unknown()
		if _, err = p.evaluate(v); errors.Is(err, errUnknown) {
			err = ErrUnknownUser
		}
	}
	return matched, err
}

var errUnknown = errors.New("the result depends on an unknown value")

func unknown() ref.Val { return types.NewUnknown(0, nil) }

// misleads reports whether reading a digest can give another result than reading the value would.
// One that was made with a key can be compared with the one in oldObject.
func (p *Program) misleads(keyless bool) bool {
	return !p.namesDigest && (keyless || !p.ReadsOldObject)
}

// callObserver notes a call that fails. Of several errors, ||, && and exists keep only the first,
// so a missing field would hide a value of the wrong type. Only a cost estimator is told of each call.
type callObserver struct{ program *Program }

func (o callObserver) CallCost(_, _ string, _ []ref.Val, result ref.Val) *uint64 {
	if err, failed := result.(*types.Err); failed && o.program.failedCall == nil && !lacksField(err) {
		o.program.failedCall = err
	}
	return nil
}

// noSuchKey starts the error about a missing key. cel-go exports no type for it.
const noSuchKey = "no such key: "

func lacksField(err error) bool {
	return strings.HasPrefix(err.Error(), noSuchKey) || strings.HasPrefix(err.Error(), "index out of bounds")
}

func (p *Program) evaluate(v *variables) (bool, error) {
	p.redacted, p.uneven, p.failedCall = nil, nil, nil
	p.evaluations++
	result, _, err := p.program.Eval(v)
	var cancelled interpreter.EvalCancelledError
	switch {
	case err == nil && types.IsUnknown(result):
		return false, errUnknown
	case err == nil && result.Type() != types.BoolType:
		return false, fmt.Errorf("it gives a value of type %s, not true or false", result.Type().TypeName())
	case err == nil:
		return result == types.True, nil
	case errors.As(err, &cancelled):
		return false, fmt.Errorf("it passes the cost limit of %d; nest fewer loops, or test something cheap first", costLimit)
	case !lacksField(err):
		return false, err
	case p.failedCall != nil:
		return false, p.failedCall
	}
	if key, lacking := strings.CutPrefix(err.Error(), noSuchKey); lacking {
		if p.strictLoop && p.uneven != nil {
			return false, fmt.Errorf("only some items have %s, which stops filter and map; use exists or has", p.uneven.path())
		}
		if p.words[key] && !p.ReadsOldObject {
			p.lacked[key] = true
		}
	}
	return false, nil
}

// MissingFields returns the paths that the expression has looked for, and that no object had.
func (p *Program) MissingFields() (paths []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sought := map[string]bool{}
	p.fields.walk(func(f *field) {
		if sought[f.key] = sought[f.key] || f.sought; f.sought && f.lastFound == 0 {
			paths = append(paths, f.path())
		}
	})
	// These were looked for below a string or a number.
	for key := range p.lacked {
		if !sought[key] {
			paths = append(paths, key)
		}
	}
	slices.Sort(paths)
	return paths
}

// variables implements [cel.Activation].
type variables struct{ object, oldObject, change, user ref.Val }

func (v *variables) Parent() cel.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "object":
		return v.object, true
	case "oldObject":
		return v.oldObject, true
	case "change":
		return v.change, true
	case "user":
		return v.user, true
	}
	return nil, false
}
