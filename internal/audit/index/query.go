package index

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/decklog/decklog/internal/core/indexapi"
)

// refusal is a reason not to answer that is no fault of the store.
type refusal struct {
	result indexapi.Result
	reason string
}

func (r refusal) Error() string { return r.reason }

func refuse(result indexapi.Result, format string, args ...any) error {
	return refusal{result, fmt.Sprintf(format, args...)}
}

// query makes one page of an answer. It first chooses messages by their entries, and then unpacks just those.
type query struct {
	view
	indexapi.Request
	filter filter
	// prefix starts every subject of the log.
	prefix string
	// first and through bound the sequences that are in the log, in the store and asked for.
	first, through uint64

	chosen []choice
	// room is how many more bytes the page takes.
	room  int
	reply indexapi.Reply
}

// choice is a message for the page.
type choice struct {
	group    string
	sequence uint64
}

func (q *query) run() (page [][]byte, err error) {
	if q.Form == indexapi.Scan {
		err = q.chooseInOrder()
	} else {
		err = q.chooseLast()
	}
	if err == nil {
		page = q.unpack()
	}
	return page, cmp.Or(q.err, err)
}

func (q *query) size(e entry) int {
	if q.HeadersOnly {
		return e.headBytes
	}
	return e.headBytes + e.bodyBytes
}

// reserve reports whether the page has room. An empty one has room for anything.
func (q *query) reserve(bytes int) bool {
	if q.reply.More = bytes > q.room && len(q.chosen) > 0; !q.reply.More {
		q.room -= bytes
	}
	return !q.reply.More
}

// groups returns those that the filter matches, in order.
func (q *query) groups() (found []string) {
	prefix := q.filter.groupPrefix()
	if q.filter.matchesGroup(prefix+" ") && q.filter[len(q.filter)-1] != ">" {
		return []string{prefix + " "}
	}
	for k := range q.each([]byte(groups+prefix), after(groups+prefix)) {
		if group := string(k[len(groups):]); q.filter.matchesGroup(group) {
			found = append(found, group)
		}
	}
	return found
}

// locate splits a subject that the request names. Permissions were checked for the filter, so the subject must lie under it.
func (q *query) locate(subject string) (group, name string, err error) {
	rest, inLog := strings.CutPrefix(subject, q.prefix)
	group, name = split(rest)
	if !inLog || strings.Contains(rest, " ") || !q.filter.matches(group, name) {
		return "", "", refuse(indexapi.Invalid, "the request names a subject outside its filter")
	}
	return group, name, nil
}

// firstAt returns the sequence that [firstStored] or [firstSeen] has for a second, or else the one after the last.
func (q *query) firstAt(table string, second uint64) uint64 {
	for _, value := range q.each(key(table, second), after(table)) {
		return min(numberOf(value), q.through+1)
	}
	return q.through + 1
}

// read calls take with each message, by its place among the choices. It reads in the
// order of the store, so that each block is unpacked once however small the cache is.
func (q *query) read(choices []choice, take func(int, stored)) {
	keys, order := make([][]byte, len(choices)), make([]int, len(choices))
	for i, c := range choices {
		keys[i], order[i] = messageKey(c.group, c.sequence), i
	}
	slices.SortFunc(order, func(a, b int) int { return bytes.Compare(keys[a], keys[b]) })
	q.use([]byte(messages), after(messages), func(store *pebble.Iterator) {
		for _, i := range order {
			// Most messages of a page are neighbours, and a step is far cheaper than a search.
			isNext := store.Valid() && sameRun(store.Key(), keys[i]) && store.Next() && bytes.Equal(store.Key(), keys[i])
			if !isNext && (!store.SeekGE(keys[i]) || !bytes.Equal(store.Key(), keys[i])) {
				q.err = cmp.Or(q.err, store.Error(), stalef("it is damaged: message %d is missing", choices[i].sequence))
				return
			}
			take(i, decodeStored(store.Value()))
		}
	})
}

func (q *query) unpack() [][]byte {
	buffer, parts := make([]byte, 0, q.PageBytes-q.room), make([][]byte, len(q.chosen))
	q.read(q.chosen, func(i int, m stored) {
		if q.HeadersOnly {
			m.body = nil
		}
		start, c := len(buffer), q.chosen[i]
		buffer = indexapi.AppendMessage(buffer, c.sequence, q.prefix+join(c.group, m.name), m.head, m.body)
		parts[i] = buffer[start:]
	})
	return parts
}
