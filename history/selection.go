package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/decklog/decklog/history/internal/expression"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
)

// Expression is a condition in CEL, as in Kubernetes' admission policies. It is safe for concurrent use.
//
// It reads object, oldObject, change (a [record.Type]) and user, which is "" if that is not known. For a new
// object, oldObject is null. For a deletion it is the final state, and so is object unless the expression
// compares it with null. An object that lacks a field does not match; see [Query.MissingFields].
// [Log.Warn] hears of each other reason why it has no result, as [Unevaluated] or [UnknownUser].
type Expression struct {
	text    string
	program *expression.Program
}

// ParseExpression compiles an expression. Its error shows the place and an example.
func ParseExpression(text string) (*Expression, error) {
	program, err := expression.Compile(text)
	if err != nil {
		return nil, err
	}
	return &Expression{text: text, program: program}, nil
}

// String returns the expression as it was written.
func (x *Expression) String() string { return x.text }

func (x *Expression) readsUser() bool      { return x != nil && x.program.ReadsUser }
func (x *Expression) readsOldObject() bool { return x != nil && x.program.ReadsOldObject }

// aboutState reports whether the expression is true or false of an object, whichever change led there.
func (x *Expression) aboutState() bool {
	return x != nil && !x.program.ReadsOldObject && !x.program.ReadsChange && !x.program.ReadsUser
}

// FieldPath names fields of a manifest. Make one with [ParseFieldPath].
type FieldPath struct {
	text string
	path manifest.Path
	use  *fieldUse
}

type fieldUse struct{ sought, found atomic.Bool }

// bareItemName is a list's item as lines of history name it. Without quotes, subjects[system:masters] would read as a slice.
var bareItemName = regexp.MustCompile(`\[(\pL[^\]'"]*)\]`)

// ParseFieldPath reads a path such as spec.replicas, spec.containers[*].image, spec.containers[web] or data['tls.key'].
func ParseFieldPath(text string) (FieldPath, error) {
	path, err := manifest.ParseAnyPath(bareItemName.ReplaceAllString(text, `['$1']`))
	return FieldPath{text: text, path: path, use: new(fieldUse)}, err
}

// String returns the path as it was written.
func (f FieldPath) String() string { return f.text }

// changedBy is true if the entry changed the field, or if that cannot be told.
func (f FieldPath) changedBy(e *Entry) bool {
	old, current := f.path.Values(e.Before), f.path.Values(e.Data)
	f.use.sought.Store(true)
	if len(old)+len(current) > 0 {
		f.use.found.Store(true)
	}
	switch {
	case e.Omitted != "", e.Type == record.Updated && e.Before == nil:
		return true
	case e.Type == record.Created, e.Type == record.Deleted:
		return len(old)+len(current) > 0
	}
	return e.Before != nil && old.MayDiffer(current)
}

func (q *Query) selectsUsers() bool { return q.User != "" || !q.Users.IsZero() }
func (q *Query) asksForUser() bool  { return q.selectsUsers() || q.Where.readsUser() }

// selector judges the entries of one read by the parts of a query that need their manifests or users.
type selector struct {
	Query
	log *Log
	// live reads report each record that they cannot judge. Others report the first for each reason.
	live   bool
	warned map[string]bool
}

func (l *Log) selector(q Query, live bool) *selector {
	return &selector{Query: q, log: l, live: live, warned: map[string]bool{}}
}

func (s *selector) needsBefore() bool {
	return s.WithBefore || s.WithLeaving || s.IgnoreStatus || len(s.Fields) > 0 || s.Where.readsOldObject() && !s.asSnapshots
}

func (s *selector) keepsWithoutUser(e *Entry) bool {
	if s.WithLeaving && s.leaves(e) {
		e.Left = true
		return true
	}
	return s.keepsObject(e) && s.keepsChange(e) && (s.Where.readsUser() || s.satisfies(e))
}

func (s *selector) keepsWithUser(e *Entry) bool {
	return e.Left || (!s.Where.readsUser() || s.satisfies(e)) && s.keepsUser(e)
}

func (s *selector) keepsObject(e *Entry) bool {
	if s.IgnoreOwned && manifest.HasController(e.Data) {
		return false
	}
	return s.hasLabels(e.Data) || s.WithBefore && !s.WithLeaving && e.Before != nil && s.hasLabels(e.Before)
}

func (s *selector) hasLabels(object []byte) bool {
	return s.Labels == nil || s.Labels(metadataOf(object).Labels)
}

// hasMetadata reports whether a manifest has the labels and owners that the query asks for.
func (s *selector) hasMetadata(object []byte) bool {
	return s.hasLabels(object) && (!s.IgnoreOwned || !manifest.HasController(object))
}

func (s *selector) keepsChange(e *Entry) bool {
	if !s.hasType(e.Type) || s.IgnoreStatus && e.Type == record.Updated && e.Before != nil && manifest.StatusOnly(e.Before, e.Data) {
		return false
	}
	changed := len(s.Fields) == 0
	// Every path is tried, so that each learns whether it exists.
	for _, field := range s.Fields {
		changed = field.changedBy(e) || changed
	}
	return changed
}

// keepsUser counts an impersonator too.
func (s *selector) keepsUser(e *Entry) bool {
	if !s.selectsUsers() {
		return true
	}
	if e.lacksUser() {
		s.warnOfUnknownUser(e)
	}
	wanted := func(user string) bool { return user != "" && (s.User == "" || user == s.User) && s.Users.Match(user) }
	if e.Actor == nil {
		return wanted(e.User)
	}
	// On EKS, role:session also goes by each of its halves.
	login := cmp.Or(e.Actor.Impersonator, e.User)
	names := []string{login, e.Actor.Session, e.Actor.Role}
	return login != e.User && wanted(e.User) || slices.ContainsFunc(names, wanted) && !slices.ContainsFunc(names, s.Users.excludes)
}

// leaves reports whether the object was in the selection before this change, and is known not to be after it.
func (s *selector) leaves(e *Entry) bool {
	if e.Before == nil || e.Omitted != "" {
		return false
	}
	// An object that cannot be judged may be in the selection.
	mayBeSelected := func(object []byte) bool {
		if !s.hasMetadata(object) {
			return false
		}
		if !s.Where.aboutState() {
			return true
		}
		matched, err := s.Where.program.Match(expression.Input{Object: object})
		return matched || err != nil
	}
	return !mayBeSelected(e.Data) && mayBeSelected(e.Before)
}

func (s *selector) satisfies(e *Entry) bool {
	matched, _ := s.evaluate(e)
	return matched
}

// evaluate runs the query's expression, and warns if it has no result.
func (s *selector) evaluate(e *Entry) (matched, known bool) {
	if s.Where == nil {
		return true, true
	}
	in := expression.Input{Object: e.Data, OldObject: e.Before, Change: e.Type, User: e.User, UserUnknown: e.lacksUser()}
	if s.asSnapshots {
		in.OldObject, in.Change, in.UserUnknown = nil, record.Snapshot, false
	}
	matched, err := s.Where.program.Match(in)
	if !matched && err == nil && s.Where.readsOldObject() && in.Change == record.Updated && e.Before == nil {
		err = errors.New("the log does not hold the state before, which is oldObject")
	}
	switch {
	case errors.Is(err, expression.ErrUnknownUser):
		s.warnOfUnknownUser(e)
	case err != nil && (s.live || s.firstTime(err.Error())):
		text := fmt.Sprintf("the expression has no result for %s at %s (%s), so that record and any like it are left out: %v",
			e.Address.Object, stamp(e.Time), Moment{Sequence: e.Sequence}, err)
		s.log.warn(Warning{Cause: Unevaluated, Namespace: e.Address.Object.Namespace, From: e.Time, Text: text})
	}
	return matched, err == nil
}

func (s *selector) firstTime(reason string) bool {
	// An error can quote a value, so there may be as many reasons as records.
	const mostReasons = 10
	if s.warned[reason] || len(s.warned) >= mostReasons {
		return false
	}
	s.warned[reason] = true
	return true
}

func (s *selector) warnOfUnknownUser(e *Entry) {
	if s.warned[string(UnknownUser)] {
		return
	}
	s.warned[string(UnknownUser)] = true
	text := fmt.Sprintf("changes in this window have no known user, so %s may have made them; the first is to %s at %s (%s)",
		cmp.Or(s.User, s.Users.String(), "anyone"), e.Address.Object, stamp(e.Time), Moment{Sequence: e.Sequence})
	s.log.warn(Warning{Cause: UnknownUser, From: e.Time, Text: text})
}

// selectDifferences keeps the differences that q selects.
func (l *Log) selectDifferences(ctx context.Context, q Query, differences []Difference) ([]Difference, error) {
	q.WithBefore, q.WithLeaving = true, false
	s := l.selector(q, false)
	users, err := l.usersInBetween(ctx, q)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(differences, func(d Difference) bool {
		change := d.asChange()
		if !s.keepsObject(&change) || !s.keepsChange(&change) {
			return true
		}
		madeBy := users[change.Subject]
		if len(madeBy) == 0 && !q.selectsUsers() {
			return !s.satisfies(&change)
		}
		return !slices.ContainsFunc(madeBy, func(user string) bool {
			change.User = user
			return s.satisfies(&change)
		})
	}), nil
}

// usersInBetween returns, by subject, those of q's users who changed an object between the two states that q compares.
// An empty name stands for an unknown user. It reads nothing unless q asks about users.
func (l *Log) usersInBetween(ctx context.Context, q Query) (map[string][]string, error) {
	users := map[string][]string{}
	if !q.asksForUser() {
		return users, nil
	}
	changes := q.addresses()
	changes.Since, changes.Until, changes.User, changes.Users = q.Since, q.Until, q.User, q.Users
	changes.Fields, changes.IgnoreStatus = q.Fields, q.IgnoreStatus
	// The state at q.Since holds the changes of that very moment, so they are no part of a difference.
	if changes.Since.Sequence != 0 {
		changes.Since.Sequence++
	} else if !changes.Since.IsZero() {
		changes.Since.Time = changes.Since.Time.Add(time.Nanosecond)
	}
	for e, err := range l.Replay(ctx, changes) {
		if err != nil {
			return nil, err
		}
		if e.Type != record.Snapshot {
			users[e.Subject] = appendNew(users[e.Subject], e.User)
		}
	}
	return users, nil
}

// asChange describes a difference as if one change, by an unknown user, had made it.
func (d Difference) asChange() Entry {
	change := Entry{Record: cmp.Or(d.After, d.Before).Record}
	switch {
	case d.Before == nil:
		change.Type = record.Created
	case d.After == nil:
		change.Type = record.Deleted
	default:
		change.Type, change.Before = record.Updated, d.Before.Data
	}
	return change
}
