package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/payload"
	"github.com/decklog/decklog/record"
)

// selectionFlags are the flags with which the read commands and forward select records.
// They fill in a query, but for what only the log can say, which is left to resolve.
type selectionFlags struct {
	exclude []string
	// labels spells the label selector, as a function cannot be compared.
	labels string
}

// addForObjects adds the flags that apply to a state too.
func (f *selectionFlags) addForObjects(flags *pflag.FlagSet, q *history.Query) {
	var requirements labels.Requirements
	flags.FuncP("selector", "l", "label `selector`, such as app=web,tier!=db", func(text string) error {
		more, err := labels.ParseToRequirements(text)
		requirements = append(requirements, more...)
		selector := labels.NewSelector().Add(requirements...)
		f.labels = selector.String()
		q.Labels = func(set map[string]string) bool { return selector.Matches(labels.Set(set)) }
		return err
	})
	flags.Func("where", "CEL `expression` over object, oldObject, change and user; repeat it to require both", func(text string) error {
		where, err := history.ParseExpression(text)
		if err == nil && q.Where != nil {
			// The line breaks end any comment.
			where, err = history.ParseExpression(fmt.Sprintf("(%s\n) && (%s\n)", q.Where, where))
		}
		q.Where = where
		return err
	})
	flags.Func("exclude", "leave out these `types`, such as events,leases", func(text string) error {
		if strings.Contains(text, "/") {
			return errors.New("give types alone; to leave out a name, write TYPE/!NAME")
		}
		f.exclude = append(f.exclude, text)
		return nil
	})
	flags.BoolVar(&q.IgnoreOwned, "ignore-owned", false, "leave out objects that a controller owns")
}

// pathInList is the text between two commas that are not in brackets.
var pathInList = regexp.MustCompile(`(?:\[[^\]]*\]|[^,])+|^,*$`)

// addForChanges adds the flags that select among an object's changes.
func (f *selectionFlags) addForChanges(flags *pflag.FlagSet, q *history.Query) {
	flags.BoolVar(&q.IgnoreStatus, "ignore-status", false, "leave out updates that change only the status")
	flags.Var(&patternsFlag{into: &q.Users}, "user", "only changes known to be made by these `users`, such as alice,bob or '!system:*'")
	flags.Func("field", "only changes to this `path` or below it, such as spec.replicas; repeatable", func(text string) error {
		for _, path := range pathInList.FindAllString(text, -1) {
			field, err := history.ParseFieldPath(strings.Trim(path, ", "))
			if err != nil {
				return err
			}
			q.Fields = append(q.Fields, field)
		}
		return nil
	})
	flags.Func("change", "only these `types`: created, updated, deleted, snapshot, started, stopped", func(text string) error {
		types := []record.Type{record.Created, record.Updated, record.Deleted, record.Snapshot, record.Started, record.Stopped}
		for word := range strings.SplitSeq(strings.ToLower(text), ",") {
			word = strings.TrimSpace(word)
			i := slices.IndexFunc(types, func(t record.Type) bool { return string(t) == word || string(t) == word+"d" })
			if i < 0 {
				return errors.New("choose from created, updated, deleted, snapshot, started and stopped")
			}
			q.Types = append(q.Types, types[i])
		}
		return nil
	})
}

// patternsFlag adds up the values of a repeated flag.
type patternsFlag struct {
	into  *history.Patterns
	texts []string
}

func (p *patternsFlag) Type() string   { return "string" }
func (p *patternsFlag) String() string { return strings.Join(p.texts, ",") }

func (p *patternsFlag) Set(text string) (err error) {
	p.texts = append(p.texts, text)
	*p.into, err = history.ParsePatterns(p.texts...)
	return err
}

// noteFunc tells the user something that does not make the answer incomplete.
type noteFunc func(format string, args ...any)

// resolve returns q with the kinds and names of TYPE[/NAME] and of --exclude.
func (f *selectionFlags) resolve(
	ctx context.Context, log *history.Log, q history.Query, text string, note noteFunc,
) (history.Query, error) {
	q, err := log.Select(ctx, q, text)
	if err != nil {
		return q, err
	}
	if strings.Contains(q.Name, "*") {
		note("An object is really called %q, so only that name is selected. For the glob, double the star.", q.Name)
	}
	if q.ExcludeKinds, _, err = log.Resolve(ctx, q.Namespace, strings.Join(f.exclude, ",")); err != nil {
		return q, fmt.Errorf("--exclude: %w", err)
	}
	return q, nil
}

// noteMissingFields names the fields that the reads so far have looked for in vain.
func noteMissingFields(q history.Query, note noteFunc) {
	for _, path := range q.MissingFields() {
		note("note: no object had the field %s; if you expected it, check its spelling", path)
	}
}

func addPayloadFlag(flags *pflag.FlagSet, form *payload.Form) {
	*form = payload.Manifest
	const usage = "`form` of each event's data: manifest, or change for object, oldObject and fields (default manifest)"
	flags.Func("payload", usage, func(text string) error {
		if *form = payload.Form(strings.ToLower(strings.TrimSpace(text))); *form != payload.Manifest && *form != payload.Change {
			return errors.New("choose manifest or change")
		}
		return nil
	})
}
