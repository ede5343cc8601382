package collector

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
)

const (
	// confirmTime is how long the kinds get to show that they are current. A probe takes up to three seconds.
	confirmTime = 5 * time.Second
	// troubleCheck is how soon a note tells of a kind that has got into trouble, or out of it.
	troubleCheck = time.Second
)

// reporter writes the notes with which this collector vouches for its kinds.
type reporter struct {
	*recording
	last progress.Note
}

// reportUntilStopped reports until stopping ends, and then stops the work. Before a clean
// stop the kinds confirm that they are current, so that the log vouches for the time up to it.
func (r *recording) reportUntilStopped(working, stopping context.Context, stop context.CancelCauseFunc) error {
	defer close(r.reported)
	reporting, cancel := context.WithCancel(working)
	defer cancel()
	defer context.AfterFunc(stopping, cancel)()
	notes := reporter{recording: r}
	if err := notes.reportProgress(reporting); err != nil || working.Err() != nil {
		return err
	}
	cause := context.Cause(stopping)
	if errors.Is(cause, store.ErrLost) {
		stop(cause)
		return nil
	}
	notes.confirm(working)
	stop(context.Canceled)
	parting, cancel := context.WithTimeout(context.WithoutCancel(working), streams.RequestTimeout)
	defer cancel()
	wake.Sleep(parting, streams.RequestTimeout, r.quiet)
	_ = notes.write(parting, time.Time{}, time.Time{}) // Without it, readers notice the silence a little later.
	return nil
}

// reportProgress writes a note each minute, when a kind's trouble begins or ends, and when a reader asks.
func (r *reporter) reportProgress(ctx context.Context) error {
	requests := make(chan *nats.Msg, 256)
	subscription, err := r.config.JetStream.Conn().ChanSubscribe(progress.RequestSubject(r.env.Store.Log), requests)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }() // It goes with the connection anyway.
	check := time.NewTicker(troubleCheck)
	defer check.Stop()
	interval := r.env.Store.RefreshInterval(progress.Interval)
	for due := time.Now().Add(interval / 2); ; {
		var askers []*nats.Msg
		select {
		case <-ctx.Done():
			return nil
		case <-check.C:
		case request := <-requests:
			for askers = append(askers, request); len(requests) > 0; {
				askers = append(askers, <-requests)
			}
		}
		var wanted time.Time
		switch first := r.last.Next.IsZero(); {
		case len(askers) > 0, first && r.ready() == nil:
			wanted = r.confirm(ctx)
		case time.Now().Before(due) && !r.troubleChanged():
			continue
		}
		next := time.Now().Add(interval)
		switch err := r.write(ctx, wanted, next); {
		case errors.Is(err, store.ErrLost):
			return err
		case err == nil:
			due = next.Add(-troubleCheck)
		}
		for _, asker := range askers {
			_ = asker.Respond(nil) // The reader looks at the log in any case.
		}
	}
}

// confirm has every kind find out that it is current, waits a while for that, and returns when it asked.
func (r *reporter) confirm(ctx context.Context) time.Time {
	asked := time.Now()
	if len(r.selection.optIn.Named) > 0 {
		r.rediscover(ctx, asked)
	}
	workers := r.currentWorkers()
	for _, w := range workers {
		w.Confirm(tracker.Confirm{})
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTime)
	defer cancel()
	_ = r.env.Vouched.Until(ctx, func() bool {
		for watch, w := range workers {
			if vouch := w.Vouch(); vouch.Troubled || !vouch.Seen.Before(asked) || r.currentPlan().watches[watch].Gone {
				delete(workers, watch)
			}
		}
		return len(workers) == 0
	})
	return asked
}

// rediscover waits a moment for the kinds that were installed before a time. With --namespaces, nothing announces them.
func (r *reporter) rediscover(ctx context.Context, since time.Time) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	r.catalog.Refresh()
	_ = r.replans.Until(ctx, func() bool { return r.currentPlan().discovered.After(since) })
}

// owned returns the cursors that name this collector, and a sequence up to which there are no others.
func (r *reporter) owned() (owned []tracker.Owned, upTo uint64) {
	cursors, upTo := r.env.Ledger.Cursors()
	workers := r.currentWorkers()
	for watch, cursor := range cursors {
		if cursor.Note.Owner != r.env.Owner {
			continue
		}
		o := tracker.Owned{Sequence: cursor.Sequence, Epoch: cursor.Note.Epoch}
		if w := workers[watch]; w != nil {
			o.Vouch = w.Vouch()
		}
		owned = append(owned, o)
	}
	slices.SortFunc(owned, func(a, b tracker.Owned) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return owned, upTo
}

// troubleChanged reports whether the last note is wrong about which kinds are behind.
func (r *reporter) troubleChanged() bool {
	owned, _ := r.owned()
	return slices.ContainsFunc(owned, func(o tracker.Owned) bool {
		if slices.Contains(r.last.Behind, o.Sequence) {
			return !o.InTrouble() && !o.Vouch.Seen.Before(r.last.Seen) && time.Since(o.Vouch.Seen) < progress.Interval
		}
		return o.Vouch.Troubled
	})
}

func (r *reporter) write(ctx context.Context, wanted, next time.Time) error {
	s := r.env.Store
	// Without the cursors just written, the note would not cover them.
	if err := r.env.Ledger.CatchUp(ctx); err != nil {
		return err
	}
	owned, upTo := r.owned()
	note := tracker.Summarize(r.last, owned, wanted, time.Now())
	note.UpTo, note.Next = upTo, next.UTC()
	note.Collector, _ = os.Hostname()
	if err := s.CheckIntact(ctx); err != nil {
		return err
	}
	replace := func(store.Stored[progress.Note]) (progress.Note, bool) { return note, true }
	if _, err := store.Update(ctx, s, progress.Subject(s.Log, r.env.Owner), progress.Type, replace); err != nil {
		return err
	}
	r.last = note
	r.saveUncovered()
	return nil
}

// saveUncovered has each worker store its cursor if the note does not speak for it, and the cursor says less than it could.
func (r *reporter) saveUncovered() {
	cursors, _ := r.env.Ledger.Cursors()
	for watch, w := range r.currentWorkers() {
		cursor := cursors[watch]
		covered := cursor.Note.Owner == r.env.Owner && !slices.Contains(r.last.Behind, cursor.Sequence)
		if !covered && w.Vouch().Seen.After(cursor.Note.Seen) {
			w.Confirm(tracker.Confirm{Save: true})
		}
	}
}
