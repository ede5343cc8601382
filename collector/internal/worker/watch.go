package worker

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/collector/internal/heal"
	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/tracker"
)

// stream is an open watch. Its goroutine hands over one frame at a time, and
// waits while the frame is in use, so that no manifest needs to be copied.
type stream struct {
	cancel   context.CancelFunc
	frames   chan frame
	released chan struct{}

	current kube.Event
	// arrived is when current did. It is zero once current is released.
	arrived time.Time
	// held is true while the tracker holds current back. It is offered again after each other input.
	held, offerAgain bool
	gateChanged      <-chan struct{}
}

// frame is an event or, if that has no type, the end of the watch.
type frame struct {
	kube.Event
	err error
}

func (s *session) target(namespace string) kube.Target {
	resource := schema.GroupVersionResource{Group: s.spec.Group, Version: s.spec.Version, Resource: s.spec.Resource}
	return kube.Target{Resource: resource, Namespace: namespace}
}

func (s *session) openWatch(open tracker.OpenWatch) {
	s.closeWatch()
	ctx, cancel := context.WithCancel(s.reads)
	opened := &stream{cancel: cancel, frames: make(chan frame, 1), released: make(chan struct{}, 1)}
	s.stream = opened
	target := s.target(s.watch.Namespace)
	options := kube.WatchOptions{After: open.After, Lifetime: open.Lifetime, Silence: s.Silence}
	if open.Lifetime < time.Minute {
		options.Silence = open.Lifetime + min(s.Silence, 10*time.Second)
	}
	go func() {
		opened.frames <- frame{err: s.Kube.Watch(ctx, target, options, func(event kube.Event) error {
			event.Identity = target.Place(event.Identity)
			opened.frames <- frame{Event: event}
			select {
			case <-opened.released:
				return nil
			case <-ctx.Done():
				select { // Make room for the end of the watch.
				case <-opened.frames:
				default:
				}
				return ctx.Err()
			}
		})}
	}()
}

func (s *session) closeWatch() {
	if s.stream != nil {
		s.stream.cancel()
		s.stream = nil
	}
}

// next releases the current frame, and returns where the next one will come from.
func (st *stream) next() <-chan frame {
	if !st.arrived.IsZero() {
		st.arrived = time.Time{}
		st.released <- struct{}{}
	}
	return st.frames
}

func (s *session) receive(f frame) tracker.Input {
	switch {
	case f.err != nil:
		if kube.IsExpired(f.err) {
			return tracker.Failed{Cause: tracker.Expired, Err: f.err, CacheStart: kube.CacheStart(f.err)}
		}
		return s.failure(f.err)
	case f.Type == "":
		return tracker.WatchEnded{}
	}
	s.stream.current, s.stream.arrived = f.Event, time.Now()
	if f.Type == watch.Bookmark {
		return tracker.Bookmark{Version: f.Identity.ResourceVersion}
	}
	s.recent[s.events%len(s.recent)] = heal.Revision(f.Identity.ResourceVersion)
	s.events++
	return s.offer()
}

var origins = map[watch.EventType]journal.Origin{
	watch.Added: journal.Added, watch.Modified: journal.Modified, watch.Deleted: journal.Deleted,
}

// offer turns the current frame into an input.
func (s *session) offer() tracker.Input {
	st := s.stream
	st.held, st.offerAgain = false, false
	event := tracker.Event{Origin: origins[st.current.Type], Identity: st.current.Identity, Manifest: st.current.Object}
	event.Time, event.AfterPause = st.arrived, s.Pauses.JustEnded(st.arrived)
	if !s.tracker.Records(event.Identity.Namespace) {
		var err error
		st.gateChanged = s.Gate.changed.Next()
		if event.Intent, err = s.Gate.intent(s.reads, event); err != nil {
			return s.failure(err)
		}
	}
	return event
}

func (s *session) askVersion() tracker.Input {
	if s.watch.Polled() {
		return tracker.Present{}
	}
	version, err := s.Kube.Version(s.reads, s.target(s.watch.Namespace))
	if err == nil && version == "" {
		err = errors.New("its lists carry no resourceVersion, so it cannot be watched reliably; leave it out with --exclude")
	}
	if err != nil {
		return s.failure(err)
	}
	return tracker.Present{Version: version}
}

// failure turns an error from the API server into an input.
func (s *session) failure(err error) tracker.Input {
	if s.reads.Err() != nil {
		s.stop = nil
		return tracker.Stop{Release: errors.Is(context.Cause(s.reads), ErrReleased)}
	}
	s.log.Debug().Err(err).Msg("the watch will be opened again")
	failed := tracker.Failed{Err: err}
	switch {
	case kube.IsUnreachable(err):
		failed.Cause = tracker.Unreachable
	case apierrors.IsForbidden(err):
		failed.Cause = tracker.Forbidden
	case errors.Is(err, kube.ErrHung):
		failed.Cause = tracker.Silent
	case apierrors.IsNotFound(err) && s.spec.Gone:
		if failed.Err = s.confirmRemoval(); failed.Err == nil {
			failed.Cause = tracker.Removed
		}
	case apierrors.IsNotFound(err):
		failed.Cause = tracker.Missing
		if !s.failing {
			s.Catalog.Refresh()
		}
	}
	return failed
}

// confirmRemoval returns nil unless the kind's CRD still exists, in which case its objects may too.
func (s *session) confirmRemoval() error {
	if !s.spec.Custom {
		return nil
	}
	defined, err := s.Catalog.Defined(s.reads, s.watch.Kind)
	if defined {
		return errors.New("its CustomResourceDefinition serves no version")
	}
	return err
}
