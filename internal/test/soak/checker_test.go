package soak

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// write is a change that the API server acknowledged between two moments.
type write struct {
	object       subjects.Object
	uid          string
	version      string // empty for a delete, whose answer has none
	mark         string // a label's value, which no other write has
	began, ended time.Time
}

// evidence is what a run leaves to check.
type evidence struct {
	writes []write
	log    []record.Record
	// cluster has the final resourceVersion of each object.
	cluster map[subjects.Object]string
}

type tally struct {
	recorded, inGaps int
	gaps             []record.Interval
}

// describe shows every field of gaps, which fmt would print as only their kinds.
func describe[T record.Interval | []record.Interval](gaps T) []byte {
	text, _ := json.Marshal(gaps)
	return text
}

func number(version string) uint64 {
	n, _ := strconv.ParseUint(version, 10, 64)
	return n
}

func (w write) shownBy(r record.Record) bool {
	if r.Inferred || r.UID != w.uid || (r.Type == record.Deleted) != (w.version == "") {
		return false
	}
	return w.version == "" || r.ResourceVersion == w.version && bytes.Contains(r.Data, []byte(w.mark))
}

// inside demands that the gap's kind, its times and, where it has them, its versions all cover the write.
func (w write) inside(gap record.Interval) bool {
	if gap.Kind != w.object.Kind || w.ended.Before(gap.From) || w.began.After(gap.To) {
		return false
	}
	return w.version == "" || gap.ToVersion == "" || number(w.version) > number(gap.FromVersion) && number(w.version) <= number(gap.ToVersion)
}

// existedOutside reports whether a write or a record shows that an object was not both created and deleted inside a gap.
// Records inside it show no such thing: a collector may have stored them, and died before it stored its cursor.
func (e evidence) existedOutside(gap record.Interval, uid string) bool {
	outside := func(version string) bool {
		return number(version) <= number(gap.FromVersion) || number(version) > number(gap.ToVersion)
	}
	var live bool
	for _, r := range e.log {
		if r.UID != uid {
			continue
		}
		// An inferred delete has no version of its own.
		if live = r.Type != record.Deleted; (live || !r.Inferred) && outside(r.ResourceVersion) {
			return true
		}
	}
	return live || slices.ContainsFunc(e.writes, func(w write) bool { return w.uid == uid && !w.inside(gap) })
}

// check returns every way in which the log breaks the promise.
func (e evidence) check() (tally, error) {
	var gaps []record.Interval
	var faults []error
	histories := map[subjects.Object][]record.Record{}
	for _, r := range e.log {
		if r.Type == record.Gap {
			gap, err := record.Note[record.Interval](r)
			gaps, faults = append(gaps, gap), append(faults, err)
		} else if r.Address.Section == subjects.Manifests {
			histories[r.Address.Object] = append(histories[r.Address.Object], r)
		}
	}

	rebuilt := map[subjects.Object]string{}
	for object, history := range histories {
		for i, r := range history[1:] {
			before := history[i]
			ordered := number(r.ResourceVersion) > number(before.ResourceVersion)
			if r.Inferred && r.Type == record.Deleted {
				ordered = before.Type != record.Deleted && r.UID == before.UID
			}
			if !ordered || before.Type != record.Deleted && r.UID != before.UID {
				faults = append(faults, fmt.Errorf("%s: %s at version %s follows %s at %s",
					object, r.Type, r.ResourceVersion, before.Type, before.ResourceVersion))
			}
		}
		if last := history[len(history)-1]; last.Type != record.Deleted {
			rebuilt[object] = last.ResourceVersion
		}
	}
	if !maps.Equal(rebuilt, e.cluster) {
		faults = append(faults, fmt.Errorf("the log rebuilds %v, but the cluster has %v", rebuilt, e.cluster))
	}

	count := tally{gaps: gaps}
	for _, w := range e.writes {
		excuses := func(gap record.Interval) bool {
			return w.inside(gap) && (!gap.ShortLivedOnly || !e.existedOutside(gap, w.uid))
		}
		switch {
		case slices.ContainsFunc(histories[w.object], w.shownBy):
			count.recorded++
		case slices.ContainsFunc(gaps, excuses):
			count.inGaps++
		default:
			faults = append(faults, fmt.Errorf("%s: the change to version %q at %s is neither recorded nor in a gap",
				w.object, w.version, w.began.Format(time.StampMilli)))
		}
	}
	if count.recorded+count.inGaps < len(e.writes) {
		faults = append(faults, fmt.Errorf("the gaps are %s", describe(gaps)))
	}
	return count, errors.Join(faults...)
}

// checkTheChecker spoils a log that has passed, in ways that must not pass.
func checkTheChecker(t *testing.T, honest evidence) {
	// Without the gaps, and the writes that need them, nothing excuses a loss.
	log := slices.DeleteFunc(slices.Clone(honest.log), func(r record.Record) bool { return r.Type == record.Gap })
	writes := slices.DeleteFunc(slices.Clone(honest.writes), func(w write) bool { return !slices.ContainsFunc(log, w.shownBy) })
	if _, err := (evidence{writes, log, honest.cluster}).check(); err != nil {
		t.Fatal(err)
	}
	at := slices.IndexFunc(log, func(r record.Record) bool { return r.Type == record.Updated })
	earlier := slices.IndexFunc(log, func(r record.Record) bool { return r.Sequence == log[at].Previous })
	swapped, emptied, ahead := slices.Clone(log), slices.Clone(log), maps.Clone(honest.cluster)
	swapped[at], swapped[earlier] = swapped[earlier], swapped[at]
	emptied[at].Data = []byte("{}")
	ahead[log[at].Address.Object] = "a version that nobody recorded"
	// This gap begins just before the dropped change, when its object already existed.
	narrow := record.Record{Type: record.Gap}
	var err error
	narrow.Data, err = json.Marshal(record.Interval{
		Kind: log[at].Address.Object.Kind, To: time.Now(), ShortLivedOnly: true,
		FromVersion: log[earlier].ResourceVersion, ToVersion: strconv.Itoa(math.MaxInt32),
	})
	testenv.Must(t, err)
	spoiled := map[string]evidence{
		"too narrow a gap":    {writes, slices.Replace(slices.Clone(log), at, at+1, narrow), honest.cluster},
		"a dropped record":    {writes, slices.Delete(slices.Clone(log), at, at+1), honest.cluster},
		"a repeated record":   {writes, slices.Insert(slices.Clone(log), at, log[at]), honest.cluster},
		"two swapped records": {writes, swapped, honest.cluster},
		"another manifest":    {writes, emptied, honest.cluster},
		"a stale last state":  {writes, log, ahead},
	}
	if len(writes) < len(honest.writes) {
		spoiled["undeclared gaps"] = evidence{honest.writes, log, honest.cluster}
	}
	for name, e := range spoiled {
		if _, err := e.check(); err == nil {
			t.Errorf("the checker accepts %s", name)
		}
	}
}
