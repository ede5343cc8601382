package index

import (
	"container/heap"
	"slices"

	"github.com/decklog/decklog/internal/core/indexapi"
)

// maxRuns is the most groups or subjects that a scan merges. Past it, the scan is so wide that the stream is as good.
const maxRuns = 10_000

// run is the messages of one group or subject, by their entries.
type run struct {
	group string
	// prefix is in [byGroup] or [bySubject].
	prefix string
	// ahead has the next few.
	ahead []sized
	// exhausted is true if ahead has all that is left.
	exhausted bool
}

type sized struct {
	sequence uint64
	bytes    int
}

// runs is a heap, with the lowest next sequence on top.
type runs []*run

func (r runs) Len() int           { return len(r) }
func (r runs) Less(i, j int) bool { return r[i].ahead[0].sequence < r[j].ahead[0].sequence }
func (r runs) Swap(i, j int)      { r[i], r[j] = r[j], r[i] }
func (r *runs) Push(x any)        { *r = append(*r, x.(*run)) }
func (r *runs) Pop() any {
	*r = (*r)[:len(*r)-1]
	return nil
}

// chooseInOrder merges the runs under the filter until the page is full.
func (q *query) chooseInOrder() error {
	if err := q.checkPreviousPage(); err != nil {
		return err
	}
	all, err := q.runs()
	if err != nil {
		return err
	}
	from := max(q.first, q.From, q.After.Sequence+1)
	if !q.StoredSince.IsZero() {
		from = max(from, q.firstAt(firstStored, second(q.StoredSince)))
	}
	share := q.room / max(len(all), 1)
	for _, r := range all {
		q.readAhead(r, from, share)
	}
	all = slices.DeleteFunc(all, func(r *run) bool { return len(r.ahead) == 0 })
	for heap.Init(&all); len(all) > 0 && q.reserve(all[0].ahead[0].bytes); {
		r, next := all[0], all[0].ahead[0].sequence
		q.chosen = append(q.chosen, choice{r.group, next})
		if r.ahead = r.ahead[1:]; len(r.ahead) == 0 && !r.exhausted {
			q.readAhead(r, next+1, q.room/min(len(all), 16))
		}
		if len(r.ahead) == 0 {
			heap.Pop(&all)
		} else {
			heap.Fix(&all, 0)
		}
	}
	return nil
}

// checkPreviousPage fails if the reader has a message that this log never had, or has lost.
func (q *query) checkPreviousPage() error {
	if q.After.Sequence == 0 {
		return nil
	}
	group, name, err := q.locate(q.After.Subject)
	if err != nil || q.After.Sequence < q.first {
		return err
	}
	same, prefix := false, bySubject+group+name
	if q.has(key(prefix, q.After.Sequence), key(prefix, q.After.Sequence+1)) {
		q.read([]choice{{group, q.After.Sequence}}, func(_ int, m stored) { same = indexapi.StoredOf(m.head).Equal(q.After.Stored) })
	}
	if !same {
		return refuse(indexapi.Declined, "it does not have the message at which the previous page ended")
	}
	return nil
}

func (q *query) runs() (all runs, err error) {
	for _, subject := range slices.Compact(slices.Sorted(slices.Values(q.Only))) {
		group, name, err := q.locate(subject)
		if err != nil {
			return nil, err
		}
		all = append(all, &run{group: group, prefix: bySubject + group + name})
	}
	if len(all) > 0 {
		return all, nil
	}
	table, name := byGroup, q.filter.name()
	if name != "" {
		table = bySubject
	}
	for _, group := range q.groups() {
		all = append(all, &run{group: group, prefix: table + group + name})
	}
	if len(all) > maxRuns {
		return nil, refuse(indexapi.Declined, "the question spans more than %d kinds in namespaces", maxRuns)
	}
	return all, nil
}

// readAhead reads a run's entries from a sequence on, until their messages would fill some bytes.
func (q *query) readAhead(r *run, from uint64, bytes int) {
	r.ahead, r.exhausted = nil, true
	for k, value := range q.each(key(r.prefix, from), key(r.prefix, q.through+1)) {
		next := sized{numberOf(k), q.size(decodeEntry(value))}
		r.ahead = append(r.ahead, next)
		if bytes -= next.bytes; bytes < 0 {
			r.exhausted = false
			return
		}
	}
}
