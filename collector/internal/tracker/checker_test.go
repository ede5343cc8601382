package tracker_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// tally counts what became of the changes that were promised.
type tally struct{ recorded, inGaps, answers int }

var errBusyLoop = errors.New("a collector never comes to rest")

func kindNamed(resource string) subjects.Kind { return subjects.Kind{Resource: resource} }

// settleAndCheck ends every fault, gives one collector time to catch up, and checks the log.
func (s *simulation) settleAndCheck() (tally, error) {
	s.cluster.down, s.stream.full, s.stream.lostAcks, s.writeDelay, s.noteDelay = false, false, 0, 0, 0
	s.cluster.noBookmarks = false
	clear(s.cluster.forbidden)
	clear(s.cluster.hung)
	clear(s.cluster.lagsFrom)
	s.noteOutage(true)
	if s.stream.down {
		s.stream.down = false
		s.reconnectAll()
	}
	for _, c := range s.collectors {
		c.paused = false
	}
	if !slices.ContainsFunc(s.collectors, func(c *collector) bool { return c.sessions != nil && !c.stopping }) {
		s.collector("last").connect()
	}
	s.wakeAll()
	scripted := s.now.Sub(epoch) + time.Minute
	s.wait(3 * time.Minute)
	// If no cursor and no last record is ahead of the cluster, only the regular comparison finds a restore.
	rolledBack := slices.ContainsFunc(s.cluster.truth, func(c *change) bool { return c.rolledBack })
	if (rolledBack || s.replayWasCutOff()) && s.checkState() != nil {
		s.wait(6*time.Hour + 3*time.Minute)
	}
	if s.steps == maxSteps {
		return tally{}, errBusyLoop
	}
	for range 3 {
		s.askForState(epoch.Add(s.upTo(scripted)))
	}
	count, err := s.checkChanges()
	count.answers = len(s.answers) + len(s.states)
	return count, errors.Join(err, s.checkOrder(), s.checkState(), s.checkGapWidths(), s.checkAnswers(), s.checkStates())
}

// replayWasCutOff reports whether one of several collectors has left an object in a state from before its namespace's
// opt-in. Another collector's cursor may be past that object's later changes, so only the regular comparison finds it.
func (s *simulation) replayWasCutOff() bool {
	promised := s.promised()
	for subject := range s.stream.last {
		if e := s.stream.lastEntry(subject); len(s.collectors) > 1 && isChange(&e) && e.Type != record.Deleted && !promised[s.shown(&e)] {
			return true
		}
	}
	return false
}

// shown returns the change whose manifest a record has.
func (s *simulation) shown(e *entry) *change {
	shown := s.changeIn(e.Data)
	// A healed delete has the manifest of the change before it.
	for _, c := range s.cluster.truth[shown.number:] {
		if c.uid == shown.uid && c.revision == number(e.ResourceVersion) && (c == shown || c.origin == journal.Deleted) {
			return c
		}
	}
	return shown
}

func (s *simulation) changeIn(body []byte) *change {
	return s.cluster.truth[number(string(manifest.Field(body, "number")))]
}

// isChange reports whether a record claims to be a change that was seen.
func isChange(e *entry) bool {
	return !e.Inferred && (e.Type == record.Created || e.Type == record.Updated || e.Type == record.Deleted)
}

// promised returns the changes that the log's own recordings promise: from each start until the namespace opts out.
func (s *simulation) promised() map[*change]bool {
	promised, heads := map[*change]bool{}, map[string]*entry{}
	for i := range s.stream.entries {
		e := &s.stream.entries[i]
		if e.note == nil && e.Address.Object.Kind.Resource == namespaces {
			heads[e.Address.Object.Name] = e
		}
		note, ok := e.note.(record.Recording)
		if !ok || note.State != record.RecordingOn {
			continue
		}
		optIn := s.shown(heads[note.Namespace])
		for _, c := range s.cluster.truth[optIn.number+1:] {
			itself := c.kind == namespaces && c.name == note.Namespace
			if (itself || c.namespace == note.Namespace) && !c.time.Before(note.From) && !c.rolledBack && !optIn.rolledBack {
				promised[c] = true
			}
			if itself && (!c.wanted || c.origin == journal.Deleted) {
				break
			}
		}
	}
	return promised
}

func (c *change) inside(gap record.Interval) bool {
	if gap.Resource != c.kind || c.time.Before(gap.From) || c.time.After(gap.To) {
		return false
	}
	return gap.ToVersion == "" || c.revision > number(gap.FromVersion) && c.revision <= number(gap.ToVersion)
}

// shortLived reports whether a change's object was both created and deleted inside a gap.
func (s *simulation) shortLived(c *change, gap record.Interval) bool {
	within := func(origin journal.Origin) bool {
		return slices.ContainsFunc(s.cluster.truth, func(o *change) bool { return o.uid == c.uid && o.origin == origin && o.inside(gap) })
	}
	return within(journal.Added) && within(journal.Deleted)
}

func (s *simulation) intervals(t record.Type) (intervals []record.Interval) {
	for i := range s.stream.entries {
		if e := &s.stream.entries[i]; e.Type == t {
			intervals = append(intervals, e.note.(record.Interval))
		}
	}
	return intervals
}

// checkChanges demands that each promised change is in the log or inside a gap.
func (s *simulation) checkChanges() (count tally, err error) {
	recorded := map[*change]bool{}
	for i := range s.stream.entries {
		if e := &s.stream.entries[i]; isChange(e) || e.Type == record.Started || e.Type == record.Stopped {
			recorded[s.shown(e)] = true
		}
	}
	gaps, promised := s.intervals(record.Gap), s.promised()
	for _, c := range s.cluster.truth {
		switch {
		case !promised[c]:
		case recorded[c]:
			count.recorded++
		case slices.ContainsFunc(gaps, func(gap record.Interval) bool { return c.inside(gap) && (!gap.ShortLivedOnly || s.shortLived(c, gap)) }):
			count.inGaps++
		default:
			err = errors.Join(err, fmt.Errorf("%s is neither recorded nor inside a gap", c))
		}
	}
	return count, err
}

func (c *change) String() string {
	return fmt.Sprintf("the change to %s %s at revision %d (%s)", c.kind, c.key(), c.revision, c.time.Sub(epoch).Round(time.Millisecond))
}

// checkOrder demands that each object's changes are in the log at most once, in the order in which they were made.
// Epochs are judged apart: of two collectors on one kind, only one may have noticed a restore. The
// other may also still be writing a change that the restore has undone.
func (s *simulation) checkOrder() (err error) {
	last := map[string]*change{}
	for i := range s.stream.entries {
		if e := &s.stream.entries[i]; isChange(e) {
			c, key := s.shown(e), fmt.Sprint(e.Subject, e.Position.Epoch)
			if c.rolledBack && len(s.collectors) > 1 && last[key] != nil && !last[key].rolledBack {
				continue
			}
			if before := last[key]; before != nil && before.number >= c.number {
				err = errors.Join(err, fmt.Errorf("%s follows %s", c, before))
			}
			last[key] = c
		}
	}
	return err
}

// checkState demands that the opted-in namespaces are the recorded ones, and that the log ends in their state.
func (s *simulation) checkState() error {
	want, got := map[string]int{}, map[string]int{}
	wanted := map[string]bool{}
	for _, kind := range allKinds {
		for _, c := range s.cluster.stateAt(kind, s.cluster.revision) {
			wanted[c.name] = wanted[c.name] || c.wanted
			if c.wanted || wanted[c.namespace] {
				want[strings.TrimPrefix(subjectOf(c), "decklog.log.")] = c.number
			}
		}
	}
	for subject := range s.stream.last {
		e := s.stream.lastEntry(subject)
		live := e.note == nil && e.Type != record.Deleted && e.Type != record.Stopped
		if object := e.Address.Object; live && (wanted[object.Namespace] || object.Kind.Resource == namespaces) {
			got[strings.TrimPrefix(subject, "decklog.log.")] = s.shown(&e).number
		}
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the log ends in %v, but the cluster has %v", got, want)
	}
	for namespace, note := range s.stream.recordings().Notes {
		if wanted[namespace] != (note.State == record.RecordingOn) || note.State == record.RecordingDraining {
			return fmt.Errorf("the recording of %s ends %s", namespace, note.State)
		}
	}
	return nil
}
