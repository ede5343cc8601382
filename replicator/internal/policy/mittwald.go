package policy

import (
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/decklog/decklog/internal/core/feed"
)

// The annotations of mittwald's replicator on a source.
const (
	mittwaldTo          = feed.MittwaldPrefix + "replicate-to"
	mittwaldToMatching  = feed.MittwaldPrefix + "replicate-to-matching"
	mittwaldAllowed     = feed.MittwaldPrefix + "replication-allowed"
	mittwaldAllowedIn   = feed.MittwaldPrefix + "replication-allowed-namespaces"
	mittwaldStripLabels = feed.MittwaldPrefix + "strip-labels"
	mittwaldKeepOwners  = feed.MittwaldPrefix + "keep-owner-references"
)

// mittwald is what a source asks of mittwald's replicator.
type mittwald struct {
	push, pull  scope
	stripLabels bool
}

// AsksMittwaldToPush reports whether annotations name targets for mittwald's replicator.
func AsksMittwaldToPush(annotations map[string]string) bool {
	_, names := annotations[mittwaldTo]
	_, selects := annotations[mittwaldToMatching]
	return names || selects
}

func (p *Policy) readMittwald(annotations map[string]string) {
	p.mittwald.push.patterns = p.readPatterns(mittwaldTo, annotations[mittwaldTo], compileMittwald)
	if text, ok := annotations[mittwaldToMatching]; ok {
		if selector, err := labels.Parse(text); err != nil {
			p.fault(mittwaldToMatching, badSelector(text))
		} else {
			p.mittwald.push.selector = selector
		}
	}
	if allowed, _ := strconv.ParseBool(annotations[mittwaldAllowed]); allowed { // What is not a boolean is false.
		p.mittwald.pull.patterns = p.readPatterns(mittwaldAllowedIn, annotations[mittwaldAllowedIn], compileMittwald)
	}
	_, p.mittwald.stripLabels = annotations[mittwaldStripLabels]
	if annotations[mittwaldKeepOwners] == "true" {
		p.Ignored = append(p.Ignored, mittwaldKeepOwners+
			" is not obeyed, because the garbage collector deletes a copy whose owner is in another namespace: remove it")
	}
}

// compileMittwald anchors an entry without grouping it, so a|b means "starts with a, or ends in b", and a lone * means all.
func compileMittwald(entry string) (func(string) bool, error) {
	if !strings.HasPrefix(entry, "^") {
		entry = "^" + entry
	}
	if !strings.HasSuffix(entry, "$") {
		entry += "$"
	}
	expression, err := regexp.Compile(entry)
	return func(name string) bool { return expression.MatchString(name) }, err
}
