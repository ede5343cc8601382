package worker

import (
	"github.com/decklog/decklog/collector/internal/journal"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/subjects"
)

// filter matches the kind's records in one namespace or, if that is empty, in all.
func (w *Worker) filter(namespace string) string {
	return w.Store.Log.Filter(subjects.Object{Namespace: namespace, Kind: w.watch.Kind})
}

func (w *Worker) subject(id manifest.Identity) string {
	if w.watch.OfNamespaces() {
		return w.Store.Log.Object(subjects.NamespaceObject(id.Name))
	}
	return w.Store.Log.Object(subjects.Object{Namespace: id.Namespace, Kind: w.watch.Kind, Name: id.Name})
}

// describe completes a change from object, which is the reader's buffer. It copies what is needed, and leaves every secret behind.
func (s *session) describe(change *journal.Change, object []byte) {
	policy, id := &s.spec.Policy, change.Identity
	change.Subject, change.APIVersion, change.Kind = s.subject(id), policy.APIVersion, policy.KindName
	var err error
	if change.Body, change.LastWrite, err = s.cleaner.Clean(object, id); err != nil {
		id.Namespace = subjects.KubernetesNamespace(id.Namespace)
		change.Body, change.Omitted = manifest.Stub(policy.APIVersion, policy.KindName, id), "the manifest could not be scanned for secrets"
	}
	if s.watch.OfNamespaces() {
		optedIn, _ := s.Gate.optIn.read(object)
		change.Wanted = optedIn || s.watch.Polled()
	}
}
