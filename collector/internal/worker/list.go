package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/internal/core/manifest"
)

// manyNamespaces is where one cluster-wide list takes over from a list for each.
const manyNamespaces = 16

// logError marks a failure of NATS in the middle of a list. Unlike one of the API server, it ends the session.
type logError struct{ error }

func (s *session) list(l tracker.List) (tracker.Input, error) {
	absent, err := s.writeList(l)
	if failure, ok := errors.AsType[logError](err); ok && s.reads.Err() == nil {
		return nil, cmp.Or(context.Cause(s.writer.Context()), failure.error)
	}
	if err != nil {
		return s.failure(fmt.Errorf("list: %w", err)), nil
	}
	return tracker.Listed{Absent: absent}, nil
}

func (s *session) writeList(l tracker.List) (absent map[string]string, err error) {
	if s.watch.OfNamespaces() {
		// On a first start, recording begins only once the other kinds are watching.
		if err := s.awaitKinds(s.reads, s.watch.Namespace, 0, startPatience); err != nil {
			return nil, err
		}
	}
	switch {
	case s.watch.Polled():
		return s.pollNamespace(l)
	case l.Verifying && l.Namespaces != nil:
		if l.Namespaces, err = s.differing(l); err != nil {
			return nil, err
		}
	}
	return s.visit(l, false, func(change *journal.Change, item []byte) error {
		s.describe(change, item)
		return s.submit(change)
	})
}

func (s *session) submit(change *journal.Change) error {
	if err := s.writer.Submit(s.reads, change); err != nil {
		return logError{err}
	}
	return nil
}

// differing returns the namespaces in which a list of metadata does not match the log.
func (s *session) differing(l tracker.List) (map[string]uint64, error) {
	namespaces := map[string]uint64{}
	absent, err := s.visit(l, true, func(change *journal.Change, _ []byte) error {
		change.Subject = s.subject(change.Identity)
		if namespace := change.Identity.Namespace; s.writer.Differs(change) {
			namespaces[namespace] = l.Namespaces[namespace]
		}
		return nil
	})
	for subject := range absent {
		namespace := journal.NamespaceOf(subject)
		namespaces[namespace] = l.Namespaces[namespace]
	}
	return namespaces, err
}

// visit calls found with each change that a list calls for, and returns [tracker.Listed.Absent].
func (s *session) visit(l tracker.List, metadataOnly bool, found func(*journal.Change, []byte) error) (map[string]string, error) {
	namespaces := slices.Sorted(maps.Keys(l.Namespaces))
	if l.Namespaces == nil || len(namespaces) > manyNamespaces {
		namespaces = []string{""}
	}
	absent := map[string]string{}
	for _, namespace := range namespaces {
		unseen, err := s.writer.Load(s.reads, s.filter(namespace), l.Includes)
		if err != nil {
			return nil, logError{err}
		}
		target := s.target(namespace)
		target.MetadataOnly = metadataOnly
		version, err := s.Kube.List(s.reads, target, func(item []byte) error {
			id, err := manifest.Identify(item)
			if err != nil {
				return err
			}
			if id = target.Place(id); len(unseen) > 0 {
				delete(unseen, s.subject(id))
			}
			if change := l.Found(id, time.Now()); change != nil {
				return found(change, item)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		for subject := range unseen {
			absent[subject] = version
		}
	}
	return absent, nil
}

func (s *session) endObjects(end tracker.EndObjects) error {
	ctx := s.writer.Context()
	live, err := s.writer.Load(ctx, s.filter(s.watch.Namespace), func(namespace string) bool {
		_, included := end.Namespaces[namespace]
		return included
	})
	for subject, version := range live {
		change := end.Template
		change.Subject, change.AsOf = subject, cmp.Or(change.AsOf, version)
		err = cmp.Or(err, s.writer.Submit(ctx, &change))
	}
	return err
}
