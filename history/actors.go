package history

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// How the log knows who made a change. The empty [Attribution] means that it does not.
const (
	// Exact means that the request and the change have the same uid and, for an update, resourceVersion.
	Exact Attribution = "exact"
	// Matched means that only one user's requests fit the change's name and time.
	Matched Attribution = "matched"
	// ManagerOnly means that no user is known, only the tool in [record.Record.Manager].
	ManagerOnly Attribution = "manager"
)

// AuditDelay is how late the audit webhook's batches come with the API server's default settings.
const AuditDelay = 35 * time.Second

const (
	actorPoll = 200 * time.Millisecond
	// singleReads is how many objects a read looks up one by one before it reads the evidence for all.
	singleReads = 32
)

// Sources returns the latest state of each source of names that was ever set up.
// The error wraps [ErrDenied] for a reader of one namespace.
func (l *Log) Sources(ctx context.Context) ([]record.SourceState, error) {
	last, err := l.latest(ctx, l.Source.Log().Section(subjects.Sources), false)
	var states []record.SourceState
	for _, source := range []record.Source{record.FromAudit, record.FromAdmission, record.FromImport} {
		if r, found := last[l.Source.Log().Source(string(source))]; found {
			state, damage := record.Note[record.SourceState](r)
			states, err = append(states, state), errors.Join(err, damage)
		}
	}
	return states, err
}

// Attribute says who made each of some manifests' records, as [Log.Replay] does,
// for a caller that reads them itself. They need no bodies, and must be of q's
// objects and in the order of their sequences.
func (l *Log) Attribute(ctx context.Context, q Query, records iter.Seq2[record.Record, error]) iter.Seq2[Entry, error] {
	return l.joiner(q, false).attribute(ctx, func(yield func(Entry, error) bool) {
		for r, err := range records {
			if !yield(Entry{Record: r}, err) {
				return
			}
		}
	})
}

// joiner joins actors to the changes of one read.
type joiner struct {
	log     *Log
	pattern subjects.Object
	// live entries arrive as they happen, and may wait for their actors.
	live bool
	wait time.Duration
	// objects is nil unless the read is known to be of these alone.
	objects []subjects.Object

	evidence    *evidence
	made        time.Time
	singleReads int

	sources     []record.SourceState
	sourcesRead time.Time
	// sourcesDenied is set for a reader of one namespace.
	sourcesDenied bool
}

func (l *Log) joiner(q Query, live bool) *joiner {
	return &joiner{log: l, pattern: q.object(), live: live, wait: q.ActorWait}
}

// stateJoiner spares a state the evidence on all the objects that are not in it, such as Pods that are long gone.
func (l *Log) stateJoiner(q Query, state []record.Record) *joiner {
	j := l.joiner(q, false)
	if q.Name == "" && len(state) <= indexapi.MaxOnly {
		for i := range state {
			j.objects = append(j.objects, state[i].Address.Object)
		}
	}
	return j
}

// attribute fills in who made each entry. They must come in the order of their sequences.
func (j *joiner) attribute(ctx context.Context, entries iter.Seq2[Entry, error]) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for entry, err := range entries {
			if err == nil && entry.Type != record.Snapshot {
				var v verdict
				v, err = j.await(ctx, &entry.Record)
				entry.credit(v)
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}

func (e *Entry) credit(v verdict) {
	switch {
	case v.by != nil:
		actor := v.by.Actor
		e.User, e.Actor, e.Attribution = actor.User, &actor, Matched
		if v.exact {
			e.Attribution = Exact
		}
	// A deleted object's manager wrote it last, but did not delete it.
	case e.Manager != "" && (e.Type == record.Created || e.Type == record.Updated):
		e.Attribution = ManagerOnly
	}
}

// lacksUser reports whether the entry is a change that anyone may have made.
func (e *Entry) lacksUser() bool {
	return e.User == "" && (e.Type == record.Created || e.Type == record.Updated || e.Type == record.Deleted)
}

// await decides, and for a live entry does so again until the audit webhook
// has reported or the wait is over. The wait counts from the change, so waits do not add up.
func (j *joiner) await(ctx context.Context, r *record.Record) (verdict, error) {
	deadline := time.Now().Add(min(j.wait, time.Until(r.Time.Add(j.wait))))
	for again := false; ; again = true {
		v, err := j.decide(ctx, r, again)
		switch {
		case !j.live, j.hopeless(ctx, err):
			return v, err
		case err == nil && (v.heard || r.Inferred || !time.Now().Before(deadline) || !j.expectsAudit(ctx, r)):
			return v, nil
		}
		if !wake.Sleep(ctx, actorPoll, nil) {
			return verdict{}, ctx.Err()
		}
	}
}

// hopeless is false for an outage, which a live read outlasts.
func (j *joiner) hopeless(ctx context.Context, err error) bool {
	stream, isStream := j.log.Source.(Stream)
	return err != nil && (!isStream || stream.reader().Final(ctx, err) || errors.Is(err, ErrNoLog) || errors.Is(err, record.ErrNewerFormat))
}

func (j *joiner) decide(ctx context.Context, r *record.Record, again bool) (verdict, error) {
	e, err := j.catchUp(ctx, r, again)
	if err != nil {
		return verdict{}, err
	}
	// Without actors, only a deletion can have been asked for before the evidence begins.
	if len(e.writes) == 0 {
		if r.Type != record.Deleted || e.since.IsZero() {
			return verdict{}, nil
		}
		if found, err := e.findsEarlierActors(ctx); !found {
			return verdict{}, err
		}
	}
	if err := e.readDelays(ctx); err != nil {
		return verdict{}, err
	}
	c, own := e.changeOf(r), e.writesTo(r.Address.Object)
	v, settled := own.byAnswer(c)
	early := c.earliest.Add(-longestRequest).Before(e.since)
	if settled || !early && r.Type != record.Deleted && len(own.all)+len(e.writesTo(unnamedOf(r.Address.Object)).all) == 0 {
		return v, nil
	}
	v, inContext, err := e.verdict(ctx, r)
	if err == nil && !e.since.IsZero() && (early || !inContext) {
		v, _, err = j.wholeLife(r).verdict(ctx, r)
	}
	// A request from well before the change may have changed nothing, with the real one still on its way.
	if v.by != nil && !v.heard && !v.by.attempt() && v.by.sequence < r.Sequence && time.Since(r.Time) < AuditDelay {
		v.by = nil
	}
	return v, err
}

// catchUp returns evidence whose actors reach at least as far as r, or with again, to the log's end.
func (j *joiner) catchUp(ctx context.Context, r *record.Record, again bool) (*evidence, error) {
	// A live read starts afresh now and then, so that its memory stays bounded.
	if j.evidence == nil || j.live && time.Since(j.made) > lookBack {
		j.evidence, j.made = newEvidence(j.log, j.pattern, r.Time.Add(-lookBack), 0), time.Now()
		j.evidence.limitTo(j.objects)
	}
	e := j.evidence
	if again || r.Sequence > e.through {
		info, err := j.log.Source.Info(ctx)
		if err != nil {
			return nil, err
		}
		e.advance(max(info.Last, r.Sequence))
	}
	return e, e.readActors(ctx)
}

// wholeLife returns evidence that goes back to the start of the log for r's object.
func (j *joiner) wholeLife(r *record.Record) *evidence {
	if j.singleReads++; j.live || j.singleReads <= singleReads {
		return newEvidence(j.log, r.Address.Object, time.Time{}, j.evidence.through)
	}
	j.evidence = newEvidence(j.log, j.pattern, time.Time{}, j.evidence.through)
	j.evidence.limitTo(j.objects)
	return j.evidence
}

// expectsAudit reports whether an audit webhook may yet say who made r.
func (j *joiner) expectsAudit(ctx context.Context, r *record.Record) bool {
	// The shipped policy leaves these out, and they would hold up all that follows.
	if resource := r.Address.Object.Kind.Resource; resource == "events" || resource == "leases" || resource == "nodes" ||
		r.Type == record.Started || r.Type == record.Stopped {
		return false
	}
	for _, state := range j.readSources(ctx) {
		if state.Source == record.FromAudit && state.Expires.After(r.Time) {
			return true
		}
	}
	return j.sourcesDenied && j.evidence.fromWebhook
}

// readSources keeps its last answer through a failure, which then only changes how long entries wait.
func (j *joiner) readSources(ctx context.Context) []record.SourceState {
	if !j.sourcesDenied && time.Since(j.sourcesRead) > time.Second {
		sources, err := j.log.Sources(ctx)
		if j.sourcesRead, j.sourcesDenied = time.Now(), errors.Is(err, ErrDenied); err == nil {
			j.sources = sources
		}
	}
	return j.sources
}
