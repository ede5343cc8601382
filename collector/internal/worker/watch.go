package worker

import (
	"context"
	"encoding/json"
	"errors"
	"hash/fnv"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	longWatch  = 30 * time.Minute
	shortWatch = time.Second
	// A frame that had to be waited for this long shows that there was no
	// backlog. The margin covers a change's way from etcd to the watch.
	noBacklog     = time.Second
	transitMargin = time.Second
)

var (
	errReached = errors.New("the watch has caught up")
	errCutOff  = errors.New("the API server ended the watch at once")
)

// catchUp records events until the watch has delivered every change up to a
// version. An idle kind never shows that version, so a new watch that runs its
// full second with nothing to say counts too.
func (s *session) catchUp(ctx context.Context, version string) error {
	for !kube.Reached(s.progress().Version, version) {
		if events, err := s.read(ctx, shortWatch, version); err != nil || events == 0 {
			return err
		}
	}
	return nil
}

// pass is catchUp for a caller that will let go of any change up to version
// that comes later. Should one come, its loss is declared.
func (s *session) pass(ctx context.Context, version string) error {
	at := s.progress()
	if err := s.catchUp(ctx, version); err != nil {
		return err
	}
	// An earlier presumption that still stands keeps its earlier start.
	if s.lagged == nil || kube.Reached(at.Version, s.presumed) {
		s.lagged = s.declareOnce(record.Gap, record.Interval{Kind: at.Kind, From: at.Seen, Reason: "the watch lagged behind a list, so changes came too late to be recorded"})
	}
	s.presumed = version
	return nil
}

// read runs one watch, which ends early at the version until, if that is set.
func (s *session) read(ctx context.Context, lifetime time.Duration, until string) (events int, err error) {
	at := s.progress()
	options := kube.WatchOptions{After: at.Version, Lifetime: lifetime, Silence: min(s.Silence, lifetime+10*time.Second)}
	opened := time.Now()
	// The wait for the first frame says nothing: the server may have been slow to begin.
	var idleSince time.Time
	err = s.Kube.Watch(ctx, s.target(s.watch.Namespace), options, func(event kube.Event) error {
		now, version := time.Now(), event.Identity.ResourceVersion
		if event.Type != watch.Bookmark {
			if err := s.submit(ctx, event, now, at.Recordings); err != nil {
				return err
			}
			events++
		}
		s.advance(func(p *progress) {
			if event.Type != watch.Bookmark {
				p.events++
			}
			// A cache that trails the list may send an older bookmark.
			if version != "" && !kube.After(p.Version, version) {
				p.Version = version
			}
			if seen := idleSince.Add(-transitMargin); now.Sub(idleSince) > noBacklog && seen.After(p.Seen) {
				p.Seen = seen
			}
			if s.milestone.time.After(p.Seen) && kube.Reached(p.Version, s.milestone.version) {
				p.Seen = s.milestone.time
			}
		})
		if until != "" && kube.Reached(version, until) {
			return errReached
		}
		idleSince = time.Now()
		return nil
	})
	if err == nil && events == 0 && time.Since(opened) < shortWatch*9/10 {
		return 0, errCutOff
	}
	if errors.Is(err, errReached) {
		err = nil
	}
	return events, err
}

func (s *session) submit(ctx context.Context, event kube.Event, now time.Time, turn uint64) error {
	if s.lagged != nil {
		if kube.Reached(s.presumed, event.Identity.ResourceVersion) {
			if err := s.fail(s.lagged(s.writer.Context())); err != nil {
				return err
			}
		}
		s.lagged = nil
	}
	if namespace := event.Identity.Namespace; !s.forNamespaces() {
		verdict, err := s.Gate.judge(ctx, namespace, turn, event.Type == watch.Added)
		if err != nil {
			return err
		}
		// The namespace's recording has not started in time, or has stopped without waiting.
		if verdict == unanswered || verdict == unrecorded && s.Ledger.Recording(namespace).Drained > max(turn, s.gapTurn) {
			s.advance(func(p *progress) { p.Owed = minTime(p.Owed, p.Seen, now) })
		}
		if verdict != admitted {
			s.dropped[namespace] = now
			return nil
		}
	}
	origin := journal.Modified
	switch event.Type {
	case watch.Added:
		origin = journal.Added
	case watch.Deleted:
		origin = journal.Deleted
	}
	change := s.describe(origin, event.Identity, event.Object, now)
	if s.late != nil && !kube.After(change.AsOf, s.lateUntil) {
		change.Declare = s.late
	}
	return s.writer.Submit(ctx, change)
}

func (s *session) subject(id manifest.Identity) string {
	if s.forNamespaces() {
		return s.Store.Log.Object(subjects.NamespaceObject(id.Name))
	}
	return s.Store.Log.Object(subjects.Object{Namespace: id.Namespace, Kind: s.watch.Kind, Name: id.Name})
}

// describe copies what is needed from object, which is the reader's buffer, and leaves every secret behind.
func (s *session) describe(origin journal.Origin, id manifest.Identity, object []byte, now time.Time) *journal.Change {
	policy := &s.spec.Load().Policy
	change := &journal.Change{
		Origin: origin, Subject: s.subject(id), AsOf: id.ResourceVersion, Time: now,
		Identity: id, APIVersion: policy.APIVersion, Kind: policy.KindName,
	}
	var err error
	if change.Body, change.Manager, err = s.cleaner.Clean(object, id); err != nil {
		change.Body, change.Omitted = manifest.Stub(policy.APIVersion, policy.KindName, id), "the manifest could not be scanned for secrets"
	}
	if s.forNamespaces() {
		change.Wanted = s.watch.Namespace != "" || s.Gate.optIn.wants(object)
	}
	return change
}

// leaseEssence fingerprints all of a Lease but what a bare renewal changes.
func leaseEssence(body []byte) uint64 {
	var lease struct{ Metadata, Spec map[string]json.RawMessage }
	if json.Unmarshal(body, &lease) != nil {
		return 0
	}
	delete(lease.Metadata, "resourceVersion")
	delete(lease.Metadata, "managedFields")
	delete(lease.Spec, "renewTime")
	hash := fnv.New64a()
	if json.NewEncoder(hash).Encode(lease) != nil {
		return 0
	}
	return hash.Sum64()
}
