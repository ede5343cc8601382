package feed

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The field managers with which the replicator writes.
const (
	// ManagerPrefix and a source's <namespace>/<name> make the manager of its copies.
	ManagerPrefix = "decklog:"
	// The copies of a dialect have managers of their own. An older replicator, which sees
	// no reason for such a copy, does not take it for its own and so does not delete it.
	ReflectorManagerPrefix = "decklog-reflector:"
	MittwaldManagerPrefix  = "decklog-mittwald:"
	// DataManager writes into objects that stay someone else's.
	DataManager = "decklog-data"
	// GeneratorManager writes generated Secrets.
	GeneratorManager = "decklog-generator"
)

// IsCopier reports whether a field manager is one that writes copies.
func IsCopier(manager string) bool {
	return strings.HasPrefix(manager, ManagerPrefix) ||
		strings.HasPrefix(manager, ReflectorManagerPrefix) || strings.HasPrefix(manager, MittwaldManagerPrefix)
}

// Writers is what an object's managedFields tell about where it came from.
type Writers struct {
	// Copier is the manager that made the object a copy, if any.
	Copier    string
	Generated bool
	// Requested is set if someone wrote Reflector's reflects without its auto-reflects. Reflector writes
	// both when it makes a copy, so the object is a user's, even if Reflector has since marked it as pushed.
	Requested bool
}

// ReadWriters reads an object's managedFields.
func ReadWriters(managedFields []metav1.ManagedFieldsEntry) (w Writers) {
	for _, entry := range managedFields {
		switch {
		case IsCopier(entry.Manager):
			w.Copier = entry.Manager
		case entry.Manager == GeneratorManager:
			w.Generated = true
		case entry.FieldsV1 != nil:
			fields := entry.FieldsV1.GetRawBytes()
			if bytes.Contains(fields, []byte(`"f:`+Reflects+`"`)) && !bytes.Contains(fields, []byte(`"f:`+AutoReflects+`"`)) {
				w.Requested = true
			}
		}
	}
	return w
}
