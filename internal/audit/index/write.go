package index

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// A batch is also the step of the tables that turn times into sequences.
	batchMessages = 500
	batchBytes    = 1 << 20
	// maxBirths bounds the memory of [pending.births].
	maxBirths = 50_000
)

// pending is what has been added since the last commit.
type pending struct {
	position
	batch *pebble.Batch
	count int
	// first is the first sequence in the batch. The others are seconds, and 0 if there is none.
	first                                  uint64
	latestStored, earliestSeen, latestSeen uint64
	groups                                 map[string]bool
	// births is a cache of [living], which has all that the batch changed. A deleted name has 0.
	births map[string]uint64
	// head and value are buffers.
	head, value []byte
}

// set cannot fail, because the batch has no index.
func (p *pending) set(key, value []byte) { _ = p.batch.Set(key, value, nil) }
func (p *pending) delete(key []byte)     { _ = p.batch.Delete(key, nil) }

// add takes the next message of the log, and reports whether the batch is full.
func (s *store) add(m *streams.Message) (full bool, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	p := &s.pending
	group, name := split(strings.TrimPrefix(m.Subject, s.prefix))
	p.head = indexapi.AppendHead(p.head[:0], m)
	const framing = 24
	message := stored{name: name, head: p.head, body: m.Data}
	e := entry{headBytes: framing + len(m.Subject) + len(p.head), bodyBytes: len(m.Data)}

	manifest := false
	switch r, damage := record.Decode(m.Subject, m.Sequence, m.Header, nil); {
	case damage != nil:
		p.set(key(unreadable+group+name, m.Sequence), nil)
	case r.Address.Section == subjects.Manifests:
		manifest, e.effect, e.seen = true, effectOf(r.Type), r.Time
		if message.endedClass, err = s.trackLife(group, name, m.Sequence, e.effect); err != nil {
			return false, err
		}
		p.earliestSeen, p.latestSeen = min(cmp.Or(p.earliestSeen, math.MaxUint64), second(r.Time)), max(p.latestSeen, second(r.Time))
	}
	p.value = message.append(p.value[:0])
	p.set(messageKey(group, m.Sequence), p.value)
	p.value = e.append(p.value[:0], manifest)
	p.set(key(bySubject+group+name, m.Sequence), p.value)
	if manifest {
		p.value = append(p.value, name...)
	}
	p.set(key(byGroup+group, m.Sequence), p.value)

	p.groups[group] = true
	p.first, p.latestStored = cmp.Or(p.first, m.Sequence), max(p.latestStored, second(m.Stored))
	p.Sequence, p.Stored = m.Sequence, m.Stored
	p.count++
	return p.count >= batchMessages || p.batch.Len() >= batchBytes, nil
}

func effectOf(t record.Type) effect {
	switch t {
	case record.Deleted:
		return deletes
	case record.Stopped:
		return stops
	}
	return sets
}

// trackLife begins a life at a name's first record, and ends it at a deletion. It returns the length class of a life that it ended.
func (s *store) trackLife(group, name string, sequence uint64, effect effect) (class byte, err error) {
	p, livingKey := &s.pending, living+group+name
	birth, cached := p.births[livingKey]
	if !cached {
		value, closer, err := s.db.Get([]byte(livingKey))
		if err == nil {
			birth = numberOf(value)
			err = closer.Close()
		}
		if err != nil && !errors.Is(err, pebble.ErrNotFound) {
			return 0, err
		}
	}
	switch {
	case effect == deletes && birth != 0:
		class = lengthClass(birth, sequence)
		p.set(key(endedPrefix(group, class), sequence), key(name, birth))
		// The key was set once. An ordinary deletion would leave a tombstone for every question to step over.
		_ = p.batch.SingleDelete([]byte(livingKey), nil)
		birth = 0
	case effect != deletes && birth == 0:
		birth = sequence
		p.set([]byte(livingKey), key("", birth))
	}
	p.births[livingKey] = birth
	return class, nil
}

// commit makes what was added visible.
func (s *store) commit() error { return s.update(func(*pending) error { return nil }) }

// update commits what was added, and then whatever change does.
func (s *store) update(change func(*pending) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.apply(); err != nil {
		return err
	}
	if err := change(&s.pending); err != nil {
		return err
	}
	return s.apply()
}

func (s *store) apply() error {
	p := &s.pending
	if p.batch.Empty() && p.position == *s.position.Load() {
		return nil
	}
	for group := range p.groups {
		p.set([]byte(groups+group), nil)
	}
	if err := s.noteTimes(); err != nil {
		return err
	}
	at := p.position
	value, err := json.Marshal(at)
	if err != nil {
		return err
	}
	p.set([]byte(positionKey), value)
	if err := p.batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	s.position.Store(&at)
	s.committed.Fire()

	p.batch.Reset()
	p.count, p.first, p.latestStored, p.earliestSeen, p.latestSeen = 0, 0, 0, 0, 0
	clear(p.groups)
	if len(p.births) > maxBirths {
		clear(p.births)
	}
	return nil
}

// noteTimes records which sequences the batch's times go with. Times can be in
// any order, as after a wrong clock. That makes the bounds wider, and never wrong.
func (s *store) noteTimes() error {
	p := &s.pending
	if p.latestStored > p.FirstStored {
		p.FirstStored = p.latestStored
		p.set(key(firstStored, p.FirstStored), key("", p.first))
	}
	if p.latestSeen > p.FirstSeen {
		p.FirstSeen = p.latestSeen
		p.set(key(firstSeen, p.FirstSeen), key("", p.first))
	}
	if p.earliestSeen == 0 {
		return nil
	}
	v := view{reader: s.db}
	if p.earliestSeen < p.LastSeen {
		for later := range v.each(key(lastSeen, p.earliestSeen+1), after(lastSeen)) {
			p.delete(later)
		}
	}
	p.LastSeen = p.earliestSeen
	p.set(key(lastSeen, p.LastSeen), key("", p.Sequence))
	return v.err
}
