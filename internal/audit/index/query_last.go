package index

import (
	"bytes"
	"iter"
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
)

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
		for name := range q.candidates(group, done, earliest, latest) {
			choices, size := q.lastOf(group, name, latest)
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

// candidates yields, in order, the names after done that may be in the answer.
func (q *query) candidates(group, done string, earliest, latest uint64) iter.Seq[string] {
	var names []string
	switch {
	case q.filter.name() != "":
		names = []string{q.filter.name()}
	case q.Form == indexapi.State && !q.Deleted:
		names = q.alive(group, earliest, latest)
	default:
		return q.everyName(group, done)
	}
	return slices.Values(slices.DeleteFunc(names, func(name string) bool { return name <= done }))
}

func (q *query) everyName(group, done string) iter.Seq[string] {
	prefix := bySubject + group
	return func(yield func(string) bool) {
		for name, found := done, true; found; {
			from := []byte(prefix)
			if name != "" {
				from = after(prefix + name)
			}
			found = false
			for k := range q.each(from, after(prefix)) {
				name, found = string(k[len(prefix):len(k)-8]), true
				break
			}
			if found && !yield(name) {
				return
			}
		}
	}
}

// alive returns the names with a life that began by latest, and did not end before earliest.
func (q *query) alive(group string, earliest, latest uint64) (names []string) {
	for k, birth := range q.each([]byte(living+group), after(living+group)) {
		if numberOf(birth) <= latest {
			names = append(names, string(k[len(living+group):]))
		}
	}
	for class := q.nextClass(group, 0); class != 0; class = q.nextClass(group, class) {
		prefix, longest := endedPrefix(group, class), uint64(math.MaxUint64)>>(65-class)
		for _, life := range q.each(key(prefix, earliest), key(prefix, latest+longest+1)) {
			if numberOf(life) <= latest {
				names = append(names, string(life[:bytes.IndexByte(life, ' ')+1]))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// nextClass returns the next length class in which a group has lives, or 0.
func (q *query) nextClass(group string, class byte) byte {
	for k := range q.each([]byte(endedPrefix(group, class+1)), after(ended+group)) {
		return k[len(ended+group)]
	}
	return 0
}

// lastOf returns what the answer has of one subject, and its size.
func (q *query) lastOf(group, name string, latest uint64) (choices []choice, size int) {
	prefix := bySubject + group + name
	for k, value := range q.backward(key(prefix, max(q.first, q.From)), key(prefix, latest+1)) {
		e := decodeEntry(value)
		if !q.At.IsZero() && e.seen.After(q.At) {
			continue
		}
		state := q.Form == indexapi.State
		if state && e.effect == deletes && !q.Deleted {
			return nil, 0
		}
		choices, size = append(choices, choice{group, numberOf(k)}), size+q.size(e)
		if !state || e.effect != stops {
			break
		}
	}
	return choices, size
}
