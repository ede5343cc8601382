package policy

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decklog/decklog/internal/core/feed"
)

// Pull is an object's request for a source's data.
type Pull struct {
	Namespace, Name string
	// Dialects are those in which it asks. There are several during a move from one to another.
	Dialects Dialects
}

var pullKeys = []struct {
	dialect Dialect
	key     string
}{{Native, feed.PullFrom}, {Reflector, feed.Reflects}, {Mittwald, feed.ReplicateFrom}}

// ParsePull returns nil if annotations ask for no pull. Reflector also writes its reflects
// on the copies that it pushes, where it is no request: pushed tells that this is one.
func (d Dialects) ParsePull(annotations map[string]string, pushed bool) (*Pull, error) {
	var pull *Pull
	for _, form := range pullKeys {
		text, asks := annotations[form.key]
		if !asks || !d.Obeys(form.dialect) || form.dialect == Reflector && pushed {
			continue
		}
		if form.dialect != Mittwald {
			text = strings.TrimSpace(text)
		}
		namespace, name, _ := strings.Cut(text, "/")
		switch {
		case len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0:
			return nil, fmt.Errorf("%s: %s names no source: write <namespace>/<name>, in lower case and without spaces", form.key, quote(text))
		case pull == nil:
			pull = &Pull{Namespace: namespace, Name: name}
		case pull.Namespace != namespace || pull.Name != name:
			return nil, fmt.Errorf("%s names another source than the object's other annotations do: remove one", form.key)
		}
		pull.Dialects = append(pull.Dialects, form.dialect)
	}
	return pull, nil
}

// AllowsPull reports whether the source lets a namespace pull it. Each dialect needs its own permission,
// and an exclusion in pullable-by holds for them all.
func (p *Policy) AllowsPull(dialect Dialect, namespace Namespace) bool {
	if p.pullers.excludes(namespace.Name) {
		return false
	}
	switch dialect {
	case Reflector:
		return p.reflection.allowed.has(namespace)
	case Mittwald:
		return p.mittwald.pull.has(namespace)
	}
	return p.pullers.Match(namespace.Name)
}

// PullPermission tells how a source's owner lets a namespace pull it.
func PullPermission(dialect Dialect, namespace string) string {
	switch dialect {
	case Reflector:
		return fmt.Sprintf("%s=true, and %s in %s", ReflectionAllowed, namespace, reflectionAllowedIn)
	case Mittwald:
		return fmt.Sprintf("%s=true, and %s in %s", mittwaldAllowed, namespace, mittwaldAllowedIn)
	}
	return PullableBy + "=" + namespace
}
