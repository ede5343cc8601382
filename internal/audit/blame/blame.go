// Package blame says of each field of an object when it was last set, by whom, and from what.
package blame

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/diff"
	"github.com/decklog/decklog/record"
)

// ErrAmbiguous means that a query names more than one object.
var ErrAmbiguous = errors.New("more than one object has that name")

// Report is the answer for one object.
type Report struct {
	// Last is the object's last record at the moment, or nil if there is none. If that is a deletion, there are no fields.
	Last   *history.Entry
	Fields []Field
	// Warnings are those that bear on the fields, or on the object's absence.
	Warnings []history.Warning
}

// Field is a field's value, as After, and the change that last set it.
type Field struct {
	diff.Field
	// Set is that change's record, without manifests. It has no user if it only found the value.
	Set *history.Entry
	// Uncertain says in a few words why another change may have been the last to set the field, or is empty.
	Uncertain string
}

// The values of [Field.Uncertain].
const (
	beforeTheLog = "already set when the log begins"
	foundLater   = "set unseen, at or before this time"
	holeSince    = "later changes may be missing"
	digestsSince = "its digests cannot be compared since"
)

// MarshalJSON returns the field as `blame -o json` prints it.
func (f Field) MarshalJSON() ([]byte, error) {
	set := f.Set
	return json.Marshal(struct {
		Path         string              `json:"path"`
		Value        json.RawMessage     `json:"value"`
		Before       json.RawMessage     `json:"before,omitempty"`
		Time         time.Time           `json:"time"`
		Sequence     uint64              `json:"sequence"`
		User         string              `json:"user"`
		Impersonator string              `json:"impersonator,omitempty"`
		Attribution  history.Attribution `json:"attribution,omitempty"`
		Manager      string              `json:"manager,omitempty"`
		Redacted     bool                `json:"redacted,omitempty"`
		Uncertain    string              `json:"uncertain,omitempty"`
	}{
		f.Path, f.After, f.Before, set.Time.UTC(), set.Sequence,
		set.User, set.Impersonator(), set.Attribution, set.Manager, f.Redacted, f.Uncertain,
	})
}

// Object reports on the object that q's Namespace, Kinds and Name select, as it was at a moment.
// The zero moment is now. With q.IgnoreStatus it leaves out the status.
func Object(ctx context.Context, log *history.Log, q history.Query, at history.Moment) (report Report, err error) {
	object := history.Query{Namespace: q.Namespace, Kinds: q.Kinds, Name: q.Name, Until: at}
	warnings, err := log.Check(ctx, object)
	if err != nil {
		return report, err
	}
	life, err := lastLife(ctx, log, object)
	if err != nil {
		return report, err
	}
	if report.Last = life.last; life.last == nil || life.last.Type == record.Deleted {
		report.Warnings, err = log.CheckState(ctx, object, at)
		return report, err
	}
	for _, origin := range life.origins.Fields() {
		if q.IgnoreStatus && origin.InStatus() {
			continue
		}
		field := Field{Field: origin.Field, Set: origin.Change.entry, Uncertain: origin.Change.uncertain}
		if life.omitted || slices.ContainsFunc(warnings, func(w history.Warning) bool { return w.HidesChangesAfter(&field.Set.Record) }) {
			field.Uncertain = cmp.Or(field.Uncertain, holeSince)
		}
		if field.Unknown {
			field.Uncertain = cmp.Or(field.Uncertain, digestsSince)
		}
		report.Fields = append(report.Fields, field)
	}
	report.explain(warnings, at)
	return report, nil
}

// explain keeps the warnings about the time since the oldest field was set, and adds those about the fields themselves.
func (r *Report) explain(warnings []history.Warning, at history.Moment) {
	oldest, doubts := r.Last.Time, map[string]int{}
	for _, field := range r.Fields {
		doubts[field.Uncertain]++
		if field.Set.Time.Before(oldest) {
			oldest = field.Set.Time
		}
	}
	object := r.Last.Address.Object
	r.Warnings = slices.DeleteFunc(warnings, func(w history.Warning) bool {
		return !w.To.IsZero() && w.To.Before(oldest) || w.Namespace != "" && w.Namespace != object.Namespace
	})
	add := func(cause history.Cause, doubt, text string) {
		if count := doubts[doubt]; count > 0 {
			text = fmt.Sprintf("%d of the %d fields %s", count, len(r.Fields), text)
			r.Warnings = append(r.Warnings, history.Warning{Cause: cause, Namespace: object.Namespace, Text: text})
		}
	}
	add(history.NotRecorded, beforeTheLog, "were already set where the object's log begins, so when and by whom is not known")
	add(history.Gap, foundLater, "were set while changes were not being recorded, so exactly when and by whom is not known")
	add(history.Omitted, digestsSince, "may have changed again: their digests were made with different keys, or with none")
	if at.Time.After(time.Now()) {
		r.Warnings = append(r.Warnings, history.Warning{Cause: history.Future, Text: fmt.Sprintf("%s has not come yet", at)})
	}
}

// life is one object, from its first record to its last.
type life struct {
	origins diff.Origins[*change]
	last    *history.Entry
	// started is true once there has been a manifest, and omitted while the last record lacks its own.
	started, omitted bool
}

type change struct {
	entry     *history.Entry
	uncertain string
}

// lastLife reads the objects that have had q's name, and returns the one that exists, or else the one that was deleted last.
func lastLife(ctx context.Context, log *history.Log, q history.Query) (*life, error) {
	existing, deleted := map[string]*life{}, &life{}
	for e, err := range log.Replay(ctx, q) {
		switch {
		case err != nil:
			return nil, err
		case e.Type == record.Stopped:
			// It repeats a namespace's last state, even after its deletion.
		case e.Type == record.Deleted:
			deleted.last = &e
			delete(existing, e.Subject)
		default:
			if l := existing[e.Subject]; l == nil || l.last.UID != e.UID {
				existing[e.Subject] = &life{}
			}
			if err := existing[e.Subject].add(e); err != nil {
				return nil, fmt.Errorf("record %d: %w", e.Sequence, err)
			}
		}
	}
	var names []string
	for l := range maps.Values(existing) {
		if len(existing) == 1 {
			return l, nil
		}
		names = append(names, l.last.Address.Object.String())
	}
	if slices.Sort(names); len(names) > 0 {
		return nil, fmt.Errorf("%w, such as %s: give one type and its namespace", ErrAmbiguous, strings.Join(names[:2], " and "))
	}
	return deleted, nil
}

func (l *life) add(e history.Entry) error {
	set := e
	set.Data = nil
	c := &change{entry: &set}
	switch {
	case e.Inferred && (l.started || e.Type == record.Created), l.omitted, l.started && e.Type != record.Updated:
		c.uncertain = foundLater
	case !l.started && e.Type != record.Created:
		c.uncertain = beforeTheLog
	}
	if c.uncertain != "" {
		// Whoever wrote last need not be the one who set any given field.
		set.User, set.Actor, set.Attribution, set.Manager = "", nil, "", ""
	}
	if l.last, l.omitted = &e, e.Omitted != ""; l.omitted {
		return nil
	}
	l.started = true
	return l.origins.Update(e.Data, c)
}
