package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/decklog/decklog/record"
)

// selectionKey, in a consumer's metadata, describes the part of the query that the consumer's filter does not.
const selectionKey = "decklog.selection"

// ErrSelectionChanged means that a subscription's name was used with another selection. What
// its subscriber holds would be neither the old selection nor the new one.
var ErrSelectionChanged = errors.New("the selection has changed")

// Spelling has parts of a selection as they were written.
type Spelling struct {
	// Labels describes [Query.Labels]. Without it, one function cannot be told from another.
	Labels string
	// Kinds and ExcludeKinds, if set, are compared instead of those of the query.
	// They are for a category such as "all", which gains kinds over time.
	Kinds, ExcludeKinds string
}

// ObjectsCanLeave reports whether a subscriber can keep the state of q's objects,
// and a change can take one of them out of the selection. It is false for a selection of only certain changes.
func (q *Query) ObjectsCanLeave() bool {
	everyChange := !q.selectsUsers() && len(q.Fields) == 0 && q.hasType(record.Updated) && q.hasType(record.Deleted) &&
		(q.Where == nil || q.Where.aboutState())
	return everyChange && (q.Labels != nil || q.IgnoreOwned || q.Where != nil)
}

// selection is the same text for queries that differ only in the order of their lists.
func (s *Subscription) selection() string {
	q := &s.Query
	var terms []string
	add := func(name, value string) {
		if value != "" {
			terms = append(terms, name+" "+value)
		}
	}
	add("kinds", cmp.Or(s.Spelling.Kinds, sortedList(q.Kinds)))
	add("not the kinds", cmp.Or(s.Spelling.ExcludeKinds, sortedList(q.ExcludeKinds)))
	add("names", sortedList(strings.Split(q.Names.String(), ",")))
	if q.Labels != nil {
		add("labels", cmp.Or(s.Spelling.Labels, "by a function"))
	}
	if q.Where != nil {
		add("where", strings.TrimSpace(q.Where.String()))
	}
	add("changes", sortedList(q.Types))
	add("user", q.User)
	add("users", sortedList(strings.Split(q.Users.String(), ",")))
	add("fields", sortedList(q.Fields))
	if q.IgnoreOwned {
		add("not", "owned objects")
	}
	if q.IgnoreStatus {
		add("not", "status updates")
	}
	return cmp.Or(strings.Join(terms, "; "), "everything")
}

func sortedList[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = strings.TrimSpace(fmt.Sprint(item))
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), ",")
}

// checkSelection adopts the present selection for a consumer that has none stored, as one from an earlier release.
func (s *subscriber) checkSelection(ctx context.Context) error {
	stored, known := s.config.Metadata[selectionKey]
	present := s.selection()
	if s.Gaps || stored == present {
		return nil
	}
	if known && !s.Reselect {
		return fmt.Errorf("%w: it was [%s], and is now [%s]", ErrSelectionChanged, stored, present)
	}
	if known {
		s.log.warn(Warning{Cause: Reselected, Namespace: s.Query.Namespace, Text: fmt.Sprintf(
			"subscription %s now selects [%s] instead of [%s]; objects that this adds or drops are not announced", s.Name, present, stored)})
	}
	return s.save(ctx, selectionKey, present)
}
