package tracker_test

import (
	"time"

	"github.com/decklog/decklog/collector/internal/heal"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/progress"
)

// pastKind is a kind's history in the model of etcd, as a [heal.Cluster].
type pastKind struct{ *session }

func (s *session) heal(request tracker.Heal) {
	step := heal.Step{From: heal.Revision(request.From), To: heal.Revision(request.To)}
	if s.smallSteps && step.To > step.From+1 {
		step.To, step.Partial = step.From+(step.To-step.From)/2, true
	}
	healing := heal.New(pastKind{s}, step)
	now := func() time.Time { return s.now }
	answer, err := healing.Answer(now)
	if err != nil {
		answer = s.cluster.refusal(s.kind)
	}
	healed, _ := answer.(tracker.Healed)
	s.addIntents(healed.Events)
	s.reply(answer)
	if healed.ShortLived == tracker.StillSearching {
		s.after(s.upTo(10*time.Second), func() {
			searched := healing.Finish(now)
			s.addIntents(searched.Events)
			s.inbox = append(s.inbox, searched)
			s.wake()
		})
	}
}

func (s *session) addIntents(found []tracker.Event) {
	for i := range found {
		found[i].Intent = s.cluster.intent(found[i].Identity.Namespace, s.now)
	}
}

func (p pastKind) Readable(revision uint64) error {
	if p.cluster.compactsIn--; p.cluster.compactsIn == 0 {
		p.cluster.compacted = p.cluster.revision
	}
	switch {
	case p.cluster.refusal(p.kind) != nil:
		return errTimeout
	case int(revision) < p.cluster.compacted:
		return heal.ErrCompacted
	case int(revision) > p.cluster.revision:
		return heal.ErrUnavailable
	}
	return nil
}

func (p pastKind) List(q heal.Query, visit func(manifest.Identity, []byte)) error {
	err := p.Readable(q.Revision)
	for _, object := range p.cluster.stateAt(p.kind, int(q.Revision)) {
		if err == nil && (q.Name == "" || q.Name == object.name && q.Namespace == object.namespace) {
			visit(object.identity(), object.body())
		}
	}
	return err
}

func (p pastKind) Needed(namespace string) bool {
	return namespace == "" || p.recordings.Notes[namespace].State != "" || p.cluster.intent(namespace, p.now).Wanted
}

func (p pastKind) Explained(revision uint64) bool {
	return p.explained[revision] != "" && p.explained[revision] != p.kind
}

func (p pastKind) Explain(revision uint64) { p.explained[revision] = p.kind }
func (p pastKind) Reserve(int) bool        { return true }

// reportAfter writes a progress note after a while, and then each minute, for as long as the connection lasts.
func (c *collector) reportAfter(pause time.Duration) {
	owner := c.owner
	c.after(pause, func() {
		if c.owner == owner && c.sessions != nil && !c.stopping {
			c.report(time.Time{})
			c.reportAfter(progress.Interval)
		}
	})
}

func (c *collector) report(wanted time.Time) {
	if c.paused || c.stream.down || c.sessions == nil || c.losses != c.simulation.losses && c.without != theForgetting {
		return
	}
	var owned []tracker.Owned
	for _, kind := range allKinds {
		stored := c.stream.lastEntry(cursorSubject(kind))
		if cursor, _ := stored.note.(tracker.Cursor); cursor.Owner == c.owner {
			owned = append(owned, tracker.Owned{Sequence: stored.Sequence, Epoch: cursor.Epoch, Vouch: c.vouches[kind]})
		}
	}
	note := tracker.Summarize(c.note, owned, wanted, c.now)
	note.UpTo, note.Next = uint64(len(c.stream.entries)), c.now.Add(progress.Interval)
	if _, err := c.stream.note(progress.Subject(log, c.owner), progress.Type, note); err != nil {
		return
	}
	c.note = note
	for _, s := range c.running() {
		stored := c.stream.lastEntry(cursorSubject(s.kind))
		cursor, _ := stored.note.(tracker.Cursor)
		if (cursor.Owner != c.owner || !note.Covers(stored.Sequence)) && c.vouches[s.kind].Seen.After(cursor.Seen) {
			s.inbox = append(s.inbox, tracker.Confirm{Save: true})
			s.wake()
		}
	}
}

// confirmAll is what a reader's request does.
func (s *simulation) confirmAll() {
	asked := s.now
	for _, c := range s.collectors {
		for _, session := range c.running() {
			session.inbox = append(session.inbox, tracker.Confirm{})
		}
	}
	s.wakeAll()
	s.wait(4 * time.Second)
	for _, c := range s.collectors {
		c.report(asked)
	}
}
