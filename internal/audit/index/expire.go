package index

import (
	"bytes"
	"context"
	"math"
)

// expireStep is how many messages are removed at once. The follower waits meanwhile.
const expireStep = 2000

// expire removes the messages before a sequence, and all that points to them. Answers
// leave out what has expired in any case, so this is for the disk and for privacy.
func (s *store) expire(ctx context.Context, first uint64) error {
	start, end := []byte(messages), segmentKey(first+1<<segmentBits)
	removed := false
	for from := start; from != nil && ctx.Err() == nil; {
		err := s.update(func(p *pending) error {
			v := view{reader: s.db}
			p.Floor = max(p.Floor, first)
			from = expireMessages(&v, p, from, end, first)
			removed = removed || !p.batch.Empty()
			if from == nil {
				expireTimes(&v, p, first)
			}
			return v.err
		})
		if err != nil {
			return err
		}
		s.awaitFlow(ctx)
	}
	if !removed || ctx.Err() != nil {
		return nil
	}
	// Nothing new is written among old messages, so Pebble would be in no hurry to compact them.
	return s.db.Compact(ctx, start, end, false)
}

// expireMessages takes one step, and returns the key at which the next starts, or nil.
func expireMessages(v *view, p *pending, from, end []byte, first uint64) (next []byte) {
	// These have a prefix in byGroup or bySubject, and the key that goes when nothing is left under it.
	dependents := map[string]string{}
	count := 0
	for k, value := range v.each(from, end) {
		if count++; count > expireStep {
			next = bytes.Clone(k)
			break
		}
		group, sequence := groupOfMessage(k), numberOf(k)
		if sequence >= first {
			continue
		}
		m := decodeStored(value)
		p.delete(k)
		p.delete(key(byGroup+group, sequence))
		p.delete(key(bySubject+group+m.name, sequence))
		if m.endedClass != 0 {
			p.delete(key(endedPrefix(group, m.endedClass), sequence))
		}
		dependents[byGroup+group], dependents[bySubject+group+m.name] = groups+group, living+group+m.name
	}
	for prefix, dependent := range dependents {
		if !v.has(key(prefix, first), key(prefix, math.MaxUint64)) && v.err == nil {
			p.delete([]byte(dependent))
			delete(p.births, dependent)
		}
	}
	return next
}

// expireTimes also removes what is noted of unreadable messages.
func expireTimes(v *view, p *pending, first uint64) {
	for k := range v.each([]byte(unreadable), after(unreadable)) {
		if numberOf(k) < first {
			p.delete(k)
		}
	}
	for _, table := range []string{firstStored, firstSeen, lastSeen} {
		// The last key that points before first still speaks of the messages from there on.
		var previous []byte
		for k, value := range v.each([]byte(table), after(table)) {
			if numberOf(value) >= first {
				break
			}
			if previous != nil {
				p.delete(previous)
			}
			previous = bytes.Clone(k)
		}
	}
}
