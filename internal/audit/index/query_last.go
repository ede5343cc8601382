package index

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/decklog/decklog/internal/core/indexapi"
)

const (
	// maxExamined bounds the time that a page takes when few of its subjects have anything to give.
	maxExamined = 10_000
	// maxTail is the most of the log that a reader is left to replay. The stream has quicker ways to the present.
	maxTail = 20_000
	// These bound how many of a group's entries [query.recent] reads: for each name, and in all.
	recentEach, maxRecent = 32, 50_000
)

// change is a message, as its entry describes it.
type change struct {
	sequence uint64
	entry
}

// chooseLast chooses each subject's last message, in the order of the subjects, until the page is full.
func (q *query) chooseLast() error {
	if q.reply.Last-q.through > maxTail {
		return refuse(indexapi.Declined, "it is %d messages behind", q.reply.Last-q.through)
	}
	if q.Form == indexapi.State && q.hasUnreadable() {
		// Whether the reader is warned of these is for its own replay to say.
		return refuse(indexapi.Declined, "some of these messages are not records")
	}
	earliest, latest := q.moment()
	cursor, examined := string(q.Cursor), 0
	for _, group := range q.groups() {
		done, resumed := strings.CutPrefix(cursor, group)
		if !resumed && group < cursor {
			continue
		}
		if !resumed {
			done = ""
		}
		names, recent := q.candidates(group, done, earliest, latest)
		for name := range names {
			changes := q.changes(group, name, latest)
			if last := recent[name]; last.sequence != 0 && last.effect != stops {
				changes = slices.Values([]change{last})
			}
			choices, size := q.lastOf(group, changes)
			if examined++; examined > maxExamined || !q.reserve(size) {
				q.reply.More = true
				return nil
			}
			q.chosen, q.reply.Cursor = append(q.chosen, choices...), []byte(group+name)
		}
	}
	return nil
}

func (q *query) hasUnreadable() bool {
	prefix := unreadable + q.filter.groupPrefix()
	for k := range q.each([]byte(prefix), after(prefix)) {
		subject := string(k[len(unreadable) : len(k)-8])
		end := strings.IndexByte(subject, ' ') + 1
		if numberOf(k) >= q.first && q.filter.matches(subject[:end], subject[end:]) {
			return true
		}
	}
	return false
}

// moment returns sequences such that the question takes in every record before earliest, and none after latest.
func (q *query) moment() (earliest, latest uint64) {
	if q.At.IsZero() {
		return q.through + 1, q.through
	}
	for _, value := range q.backward([]byte(lastSeen), key(lastSeen, second(q.At)+1)) {
		latest = min(numberOf(value), q.through)
		break
	}
	return q.firstAt(firstSeen, second(q.At)), latest
}

// candidates yields, in order, the names after done that may be in the answer. It knows the last changes of some.
func (q *query) candidates(group, done string, earliest, latest uint64) (iter.Seq[string], map[string]change) {
	switch name := q.filter.name(); {
	case name != "" && name <= done:
		return slices.Values([]string{}), nil
	case name != "":
		return slices.Values([]string{name}), nil
	case q.Form == indexapi.State && !q.Deleted:
		births := q.alive(group, done, earliest, latest)
		names := slices.Sorted(maps.Keys(births))
		names = names[:min(len(names), maxExamined+1)]
		return slices.Values(names), q.recent(group, names, births, latest)
	}
	return q.everyName(group, done), nil
}

func (q *query) everyName(group, done string) iter.Seq[string] {
	prefix := bySubject + group
	return func(yield func(string) bool) {
		for name, found := done, true; found; {
			found = false
			for k := range q.each(firstAfter(prefix, name), after(prefix)) {
				name, found = string(k[len(prefix):len(k)-8]), true
				break
			}
			if found && !yield(name) {
				return
			}
		}
	}
}

// alive returns the names after done with a life that began by latest, and did not end before earliest.
// Each has the sequence at which its first such life began. It stops once it has more than a page examines.
func (q *query) alive(group, done string, earliest, latest uint64) map[string]uint64 {
	births := map[string]uint64{}
	for k, birth := range q.each(firstAfter(living+group, done), after(living+group)) {
		if numberOf(birth) <= latest {
			births[string(k[len(living+group):])] = numberOf(birth)
		}
		if len(births) > maxExamined {
			break
		}
	}
	for class := q.nextClass(group, 0); class != 0; class = q.nextClass(group, class) {
		prefix, longest := endedPrefix(group, class), uint64(math.MaxUint64)>>(65-class)
		for _, life := range q.each(key(prefix, earliest), key(prefix, latest+longest+1)) {
			if name, birth := string(life[:len(life)-8]), numberOf(life); birth <= latest && name > done {
				births[name] = min(birth, cmp.Or(births[name], birth))
			}
		}
	}
	return births
}

// firstAfter returns the first key under a prefix that follows all those of a name, which may be "".
func firstAfter(prefix, name string) []byte {
	if name == "" {
		return []byte(prefix)
	}
	return after(prefix + name)
}

// recent finds the last change of those names that changed shortly before latest.
//
// In [bySubject], the longer the log, the further apart lie the entries of one moment, until each
// costs a block of its own. In [byGroup] they are neighbours, however long the log is.
func (q *query) recent(group string, names []string, births map[string]uint64, latest uint64) map[string]change {
	found := make(map[string]change, len(names))
	for _, name := range names {
		found[name] = change{}
	}
	missing, budget := len(names), min(len(names)*recentEach, maxRecent)
	if missing == 0 {
		return nil
	}
	for k, value := range q.backward(key(byGroup+group, max(q.first, q.From)), key(byGroup+group, latest+1)) {
		e := decodeEntry(value)
		switch last, wanted := found[string(e.name)]; {
		case !wanted || last.sequence != 0:
		case q.takesIn(e):
			found[string(e.name)] = change{numberOf(k), e}
			missing--
		case numberOf(k) == births[string(e.name)]:
			// It was born just after the moment, so it is as absent as if it had been deleted.
			found[string(e.name)] = change{numberOf(k), entry{effect: deletes}}
			missing--
		}
		if budget--; budget == 0 || missing == 0 {
			break
		}
	}
	return found
}

func (q *query) takesIn(e entry) bool { return q.At.IsZero() || !e.seen.After(q.At) }

// nextClass returns the next length class in which a group has lives, or 0.
func (q *query) nextClass(group string, class byte) byte {
	for k := range q.each([]byte(endedPrefix(group, class+1)), after(ended+group)) {
		return k[len(ended+group)]
	}
	return 0
}

// changes yields those of one subject that the question takes in, from the last backwards.
func (q *query) changes(group, name string, latest uint64) iter.Seq[change] {
	return func(yield func(change) bool) {
		prefix := bySubject + group + name
		for k, value := range q.backward(key(prefix, max(q.first, q.From)), key(prefix, latest+1)) {
			if e := decodeEntry(value); q.takesIn(e) && !yield(change{numberOf(k), e}) {
				return
			}
		}
	}
}

// lastOf returns what the answer has of one subject's changes, and its size.
func (q *query) lastOf(group string, changes iter.Seq[change]) (choices []choice, size int) {
	state := q.Form == indexapi.State
	for c := range changes {
		if state && c.effect == deletes && !q.Deleted {
			return nil, 0
		}
		choices, size = append(choices, choice{group, c.sequence}), size+q.size(c.entry)
		if !state || c.effect != stops {
			break
		}
	}
	return choices, size
}
