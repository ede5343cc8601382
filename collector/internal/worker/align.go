package worker

import (
	"context"
	"maps"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
)

const comparisonInterval = 6 * time.Hour

// align brings the kind level with the recorded namespaces: it lists those that
// have started, reads the last changes of those that are stopping, and says so in its cursor.
func (s *session) align(ctx context.Context) error {
	notes, turn := s.Ledger.Recordings(s.watch.Namespace)
	at := s.progress()
	listing := scope{}
	var draining []string
	for _, note := range notes {
		if note.Drained > at.Recordings && note.State == record.RecordingDraining {
			draining = append(draining, note.Namespace)
		}
		if started := note.Started > at.Recordings; recorded(note, at.Recordings) && (started || s.mustList) {
			listing[note.Namespace] = expectation{inferred: !started, freshSequence: note.Started}
		}
	}
	if err := s.declareMissed(ctx, notes, turn); err != nil {
		return err
	}
	if err := s.reconcile(ctx, listing, nil); err != nil {
		return err
	}
	if len(draining) > 0 {
		present, err := s.presentVersion(ctx)
		if err == nil {
			err = s.pass(ctx, present)
		}
		if err == nil {
			err = s.declareMissed(ctx, notes, turn)
		}
		if err != nil {
			return err
		}
	}
	if s.mustList || turn > at.Recordings {
		s.mustList = false
		s.advance(func(p *progress) { p.Recordings, p.provisional = max(turn, p.Recordings), false })
		if err := s.checkpoint(); err != nil {
			return err
		}
	}
	for _, namespace := range draining {
		s.writer.Forget(namespace)
	}
	if time.Now().Before(s.nextComparison()) {
		return nil
	}
	return s.compare(ctx, notes)
}

// declareMissed declares one gap for the recordings that started or stopped without this kind's watch.
func (s *session) declareMissed(ctx context.Context, notes []record.Recording, turn uint64) error {
	at := s.progress()
	from, stopped := at.Owed, false
	var started []string
	for _, note := range notes {
		if note.State != record.RecordingDraining && note.Drained > max(at.Recordings, s.gapTurn) {
			from, stopped = minTime(from, at.Seen), true
		}
		if last, exists := s.dropped[note.Namespace]; exists && note.Started > at.Recordings && !last.Before(note.From) {
			from, started = minTime(from, note.From), append(started, note.Namespace)
		}
	}
	if !from.IsZero() {
		interval := record.Interval{Kind: at.Kind, From: from, To: time.Now(), Reason: "a namespace's recording started or stopped without this kind's watch"}
		if err := s.fail(s.declare(ctx, record.Gap, interval)); err != nil {
			return err
		}
		s.advance(func(p *progress) { p.Owed = time.Time{} })
	}
	for _, namespace := range started {
		delete(s.dropped, namespace)
	}
	if stopped {
		s.gapTurn = turn
	}
	maps.DeleteFunc(s.dropped, func(_ string, last time.Time) bool { return time.Since(last) > 24*time.Hour })
	return nil
}

// minTime returns the earliest of the times that are set.
func minTime(times ...time.Time) (earliest time.Time) {
	for _, t := range times {
		if !t.IsZero() && (earliest.IsZero() || t.Before(earliest)) {
			earliest = t
		}
	}
	return earliest
}

func (s *session) nextComparison() time.Time {
	return minTime(s.progress().Compared.Add(s.Store.RefreshInterval(comparisonInterval)), s.recheck)
}

// compare checks the log against a metadata-only list, and repairs the namespaces
// that differ. It finds records that are about to expire, and strays from a
// collector that wrote after losing its lease.
func (s *session) compare(ctx context.Context, notes []record.Recording) error {
	began, all, suspect := time.Now(), scope{}, scope{}
	for _, note := range notes {
		if note.State == record.RecordingOn {
			all[note.Namespace] = expectation{inferred: true}
		}
	}
	version, fresh := s.progress().Version, s.Store.RefreshBefore()
	absent, _, err := s.list(ctx, all, true, func(id manifest.Identity, _ []byte) error {
		found := journal.Change{Origin: journal.Found, Subject: s.subject(id), AsOf: version, Identity: id, FreshTime: fresh}
		if !kube.After(id.ResourceVersion, version) && s.writer.Differs(&found) {
			suspect[id.Namespace] = all[id.Namespace]
		}
		return nil
	})
	if err != nil {
		return err
	}
	for subject := range absent {
		suspect[namespaceOf(subject)] = expectation{inferred: true}
	}
	if err := s.reconcile(ctx, suspect, s.strayGap()); err != nil {
		return err
	}
	s.compared(began)
	return nil
}

func (s *session) strayGap() func(context.Context) error {
	at := s.progress()
	return s.declareOnce(record.Gap, record.Interval{Kind: at.Kind, From: minTime(at.Compared, at.Seen, time.Now()), Reason: "a comparison found that the log and the cluster differed"})
}

func (s *session) compared(at time.Time) {
	if !at.Before(s.recheck) {
		s.recheck = time.Time{}
	}
	s.advance(func(p *progress) { p.Compared = at })
}
