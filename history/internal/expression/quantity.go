package expression

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/api/resource"
)

var quantityType = cel.OpaqueType("kubernetes.Quantity")

// quantityLibrary has the functions with which admission policies compare amounts such as 500m and 1Gi.
// Kubernetes' own is in k8s.io/apiserver, which would bring client-go to every reader of the log.
type quantityLibrary struct{}

func (quantityLibrary) ProgramOptions() []cel.ProgramOption { return nil }

func (quantityLibrary) CompileOptions() []cel.EnvOption {
	parser := func(name string, result *cel.Type, parse func(ref.Val) ref.Val) cel.EnvOption {
		return cel.Function(name, cel.Overload(name+"_string", []*cel.Type{cel.StringType}, result, cel.UnaryBinding(parse)))
	}
	comparison := func(name string, result *cel.Type, fromOrder func(int) ref.Val) cel.EnvOption {
		compare := func(a, b ref.Val) ref.Val { return fromOrder(a.(quantity).Cmp(*b.(quantity).Quantity)) }
		operands := []*cel.Type{quantityType, quantityType}
		return cel.Function(name, cel.MemberOverload("quantity_"+name, operands, result, cel.BinaryBinding(compare)))
	}
	return []cel.EnvOption{
		parser("quantity", quantityType, parseQuantity),
		parser("isQuantity", cel.BoolType, func(text ref.Val) ref.Val { return types.Bool(!types.IsError(parseQuantity(text))) }),
		comparison("compareTo", cel.IntType, func(order int) ref.Val { return types.Int(order) }),
		comparison("isGreaterThan", cel.BoolType, func(order int) ref.Val { return types.Bool(order > 0) }),
		comparison("isLessThan", cel.BoolType, func(order int) ref.Val { return types.Bool(order < 0) }),
	}
}

// longExponent matches such as 1e999999999, which would take minutes to compare.
var longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

func parseQuantity(value ref.Val) ref.Val {
	const longest = 64
	if text := string(value.(types.String)); len(text) <= longest && !longExponent.MatchString(text) {
		if parsed, err := resource.ParseQuantity(text); err == nil {
			return quantity{&parsed}
		}
	}
	return types.WrapErr(fmt.Errorf("%.64q is not a quantity such as 500m or 1Gi; test it with isQuantity first", value))
}

// quantity implements [ref.Val].
type quantity struct{ *resource.Quantity }

func (q quantity) Equal(other ref.Val) ref.Val {
	twin, ok := other.(quantity)
	return types.Bool(ok && q.Cmp(*twin.Quantity) == 0)
}

func (q quantity) Type() ref.Type                            { return quantityType }
func (q quantity) Value() any                                { return q.Quantity }
func (q quantity) ConvertToNative(reflect.Type) (any, error) { return nil, errOnlyCompared }

func (q quantity) ConvertToType(t ref.Type) ref.Val {
	if t == types.TypeType {
		return quantityType
	}
	return types.WrapErr(errOnlyCompared)
}

var errOnlyCompared = errors.New("a quantity can only be compared")
