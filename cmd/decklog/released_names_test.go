package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

const modulePrefix = "github.com/decklog/decklog/"

// The listing has a line for each thing that a caller may rely on, like Go's own api/go1.txt.
// It is text, because the compiler's export data, which apidiff stores, changes between versions of Go.
func TestReleasedGoNamesStay(t *testing.T) {
	packages := loadPackages(t, "subjects", "record", "history", "collector", "replicator")
	checkReleased(t, "testdata/released/go.txt", goFacts(packages))
}

// loadPackages reads the packages as they were compiled for this test, so nothing is built again.
func loadPackages(t *testing.T, names ...string) (packages []*types.Package) {
	t.Helper()
	build, _ := debug.ReadBuildInfo()
	race := slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		list := exec.Command("go", "list", fmt.Sprint("-race=", race), "-export", "-f", "{{.Export}}", path)
		list.Stderr = os.Stderr
		file, err := list.Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(file)))
	})
	for _, name := range names {
		loaded, err := compiled.Import(modulePrefix + name)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, loaded)
	}
	return packages
}

type listing struct {
	facts []string
	// names has what callers call each type. One that moves to an internal package behind an alias keeps its name.
	names map[*types.TypeName]string
}

func (l *listing) add(format string, args ...any) {
	l.facts = append(l.facts, fmt.Sprintf(format, args...))
}

func goFacts(packages []*types.Package) []string {
	l := &listing{names: map[*types.TypeName]string{}}
	var exported []types.Object
	for _, p := range packages {
		for _, name := range p.Scope().Names() {
			if token.IsExported(name) {
				exported = append(exported, p.Scope().Lookup(name))
			}
		}
	}
	for _, object := range exported {
		_, isType := object.(*types.TypeName)
		if named, ok := types.Unalias(object.Type()).(*types.Named); isType && ok && (named.Obj() == object || isHidden(named.Obj())) {
			l.names[named.Obj()] = qualified(object)
		}
	}
	for _, object := range exported {
		switch object := object.(type) {
		case *types.Const:
			l.add("%s const %s = %s", qualified(object), l.spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			l.add("%s var %s", qualified(object), l.spell(object.Type()))
		case *types.Func:
			l.add("%s %s", qualified(object), l.spell(object.Type()))
		case *types.TypeName:
			l.describeType(qualified(object), types.Unalias(object.Type()))
		}
	}
	return l.facts
}

func qualified(object types.Object) string { return object.Pkg().Name() + "." + object.Name() }

// isHidden reports whether a type is decklog's, and cannot be imported under its own name.
func isHidden(name *types.TypeName) bool {
	if name.Pkg() == nil || !strings.HasPrefix(name.Pkg().Path(), modulePrefix) {
		return false
	}
	return !name.Exported() || strings.Contains(name.Pkg().Path(), "/internal/")
}

func (l *listing) describeType(name string, t types.Type) {
	named, ok := t.(*types.Named)
	if !ok || l.names[named.Obj()] != name {
		l.add("%s type = %s", name, l.spell(t))
		return
	}
	kind := "struct"
	if _, isStruct := t.Underlying().(*types.Struct); !isStruct {
		// An interface is one line, because a further method breaks those who implement it.
		kind = l.spell(t.Underlying())
	}
	l.add("%s type%s %s", name, l.spellTypeParameters(named.TypeParams()), kind)
	if types.Comparable(t) {
		l.add("%s is comparable", name)
	}
	l.describeFields(name, t, map[types.Type]bool{})
	for receiver, receiverType := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiverType).Methods() {
			if method.Obj().Exported() {
				l.add("%s.%s %s method %s", name, method.Obj().Name(), receiver, l.spell(method.Type()))
			}
		}
	}
}

// describeFields tells promoted fields from a struct's own, since only those can be set in a literal.
func (l *listing) describeFields(name string, t types.Type, outer map[types.Type]bool) {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	fields, ok := t.Underlying().(*types.Struct)
	if !ok || outer[t] {
		return
	}
	own := len(outer) == 0
	outer[t] = true
	for field := range fields.Fields() {
		if field.Exported() && own {
			l.add("%s.%s field %s", name, field.Name(), l.spell(field.Type()))
		} else if field.Exported() {
			l.add("%s.%s promoted field %s", name, field.Name(), l.spell(field.Type()))
		}
		if field.Embedded() {
			l.describeFields(name, field.Type(), outer)
		}
	}
}

// spell writes a type without what may change freely: aliases, and the names of parameters.
func (l *listing) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		name := l.nameOf(t)
		if t.TypeArgs().Len() > 0 {
			name += "[" + joinEach(slices.Collect(t.TypeArgs().Types()), l.spell) + "]"
		}
		return name
	case *types.Pointer:
		return "*" + l.spell(t.Elem())
	case *types.Slice:
		return "[]" + l.spell(t.Elem())
	case *types.Map:
		return "map[" + l.spell(t.Key()) + "]" + l.spell(t.Elem())
	case *types.Signature:
		spellVariable := func(v *types.Var) string { return l.spell(v.Type()) }
		parameters := joinEach(slices.Collect(t.Params().Variables()), spellVariable)
		if t.Variadic() {
			parameters += "..."
		}
		results := joinEach(slices.Collect(t.Results().Variables()), spellVariable)
		return strings.TrimSuffix(fmt.Sprintf("func%s(%s) (%s)", l.spellTypeParameters(t.TypeParams()), parameters, results), " ()")
	case *types.Interface:
		if t.IsMethodSet() {
			spellMethod := func(m *types.Func) string { return m.Name() + " " + l.spell(m.Type()) }
			return "interface{" + joinEach(slices.Collect(t.Methods()), spellMethod) + "}"
		}
	}
	return types.TypeString(types.Unalias(t), nil)
}

// nameOf also describes a hidden type when it is first met, since callers can use its fields and methods.
func (l *listing) nameOf(t *types.Named) string {
	object := t.Obj()
	switch {
	case l.names[object] != "":
	case object.Pkg() == nil:
		return object.Name()
	case isHidden(object):
		l.names[object] = "internal." + object.Name()
		l.describeType(l.names[object], t.Origin())
	default:
		return object.Pkg().Path() + "." + object.Name()
	}
	return l.names[object]
}

func (l *listing) spellTypeParameters(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	return "[" + joinEach(slices.Collect(list.TypeParams()), func(p *types.TypeParam) string { return l.spell(p.Constraint()) }) + "]"
}

func joinEach[T any](items []T, spell func(T) string) string {
	var parts []string
	for _, item := range items {
		parts = append(parts, spell(item))
	}
	return strings.Join(parts, ", ")
}
