package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// manyNamespaces is where one cluster-wide list takes over from a list for each.
const manyNamespaces = 16

// scope is the namespaces to compare. A nil scope stands for all of them.
type scope map[string]expectation

// expectation says what the log should already hold for a namespace.
type expectation struct {
	// inferred is true if it should be complete, so that a difference is a change that was missed.
	inferred bool
	// freshSequence is where its recording started. Every object needs a record after that.
	freshSequence uint64
}

func (sc scope) includes(namespace string) bool {
	_, included := sc[namespace]
	return included || sc == nil
}

// listError marks a failed list. Its 410 is about a page token, not about the watch.
type listError struct{ error }

func (e listError) Unwrap() error { return e.error }

func namespaceOf(subject string) string {
	address, _ := subjects.Parse(subject) // It came from a decoded record.
	return address.Object.Namespace
}

// list visits the objects in a scope. It returns the subjects that are live in
// the log and absent from the complete list, with the version of that list.
func (s *session) list(ctx context.Context, sc scope, metadataOnly bool, visit func(manifest.Identity, []byte) error) (absent map[string]string, latest string, err error) {
	namespaces := slices.Sorted(maps.Keys(sc))
	if sc == nil || len(sc) > manyNamespaces {
		namespaces = []string{""}
	}
	absent = map[string]string{}
	for _, namespace := range namespaces {
		unseen, err := s.writer.Load(ctx, s.Store.Log.Filter(subjects.Object{Namespace: namespace, Kind: s.watch.Kind}), sc.includes)
		if err != nil {
			return nil, "", s.fail(err)
		}
		target := s.target(namespace)
		target.MetadataOnly = metadataOnly
		latest, err = s.Kube.List(ctx, target, func(item []byte) error {
			id, err := manifest.Identify(item)
			if err != nil || !sc.includes(id.Namespace) {
				return err
			}
			if len(unseen) > 0 {
				delete(unseen, s.subject(id))
			}
			return visit(id, item)
		})
		if err != nil {
			return nil, "", listError{fmt.Errorf("list: %w", err)}
		}
		for subject := range unseen {
			absent[subject] = latest
		}
	}
	return absent, latest, nil
}

// reconcile writes the differences between the log and a list of the scope. If
// declare is set, it is called before any inferred change is written.
func (s *session) reconcile(ctx context.Context, sc scope, declare func(context.Context) error) error {
	version, fresh := s.progress().Version, s.Store.RefreshBefore()
	absent, latest, err := s.list(ctx, sc, false, func(id manifest.Identity, item []byte) error {
		if kube.After(id.ResourceVersion, version) {
			return nil // The watch will deliver this version, and those before it.
		}
		change := s.describe(journal.Found, id, item, time.Now())
		change.AsOf, change.FreshTime, change.Declare = version, fresh, declare
		change.Inferred, change.FreshSequence = sc == nil || sc[id.Namespace].inferred, sc[id.Namespace].freshSequence
		return s.writer.Submit(ctx, change)
	})
	if err != nil || len(absent) == 0 {
		return err
	}
	// The watch may yet deliver these deletes itself.
	if err := s.pass(ctx, latest); err != nil {
		return err
	}
	for subject, asOf := range absent {
		if err := s.writer.Submit(ctx, &journal.Change{Origin: journal.Absent, Subject: subject, AsOf: asOf, Time: time.Now(), Declare: declare}); err != nil {
			return err
		}
	}
	return nil
}

// retire closes the books on a kind that is no longer served. Its objects get
// an end only if the API server confirms that their CRD is gone.
func (s *session) retire(ctx context.Context) error {
	reason := "the API is no longer served, so its objects' fate is unknown"
	custom := s.spec.Load().Custom
	if custom {
		defined, err := s.Catalog.Defined(ctx, s.watch.Kind)
		if err != nil {
			return err
		}
		if defined {
			return errors.New("its CustomResourceDefinition serves no version")
		}
		reason = "its CustomResourceDefinition was deleted"
	}
	at := s.progress()
	if at.Version != "" {
		interval := record.Interval{Kind: at.Kind, From: at.Seen, To: time.Now(), FromVersion: at.Version, Reason: reason}
		if err := s.fail(s.declare(ctx, record.Gap, interval)); err != nil {
			return err
		}
	}
	if custom {
		if err := s.fail(s.endObjects(ctx, at.Recordings)); err != nil {
			return err
		}
	}
	s.broken = "the kind was not being watched"
	s.advance(func(p *progress) { p.Version, p.Seen, p.provisional = "", time.Now(), false })
	if err := s.checkpoint(); err != nil {
		return err
	}
	s.log.Info().Str("reason", reason).Msg("a kind was removed")
	return s.fail(s.setState(ctx, record.Removed, reason))
}

func (s *session) endObjects(ctx context.Context, turn uint64) error {
	filter := s.Store.Log.Filter(subjects.Object{Namespace: s.watch.Namespace, Kind: s.watch.Kind})
	open, err := s.writer.Load(ctx, filter, func(namespace string) bool { return recorded(s.Ledger.Recording(namespace), turn) })
	if err != nil {
		return err
	}
	for subject, version := range open {
		// No list has a version any more, so each end goes right after its own head.
		if err := s.writer.Submit(ctx, &journal.Change{Origin: journal.Absent, Subject: subject, AsOf: version, Time: time.Now()}); err != nil {
			return err
		}
	}
	return nil
}
