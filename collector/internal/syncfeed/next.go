package syncfeed

import (
	"crypto/sha256"

	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/feed"
)

const (
	// headerRoom is more than the compare-and-set header takes.
	headerRoom = 256
	// maxSource is the length of the longest <namespace>/<name>.
	maxSource = 63 + 1 + 253
)

// nextBody returns the message that should follow h now that an object was
// observed, or nil if there is nothing to write. A message fits in limit bytes.
func nextBody(h head, observed *feed.Entry, limit int) []byte {
	if h.rival && versions.Reached(h.entry.ResourceVersion, observed.ResourceVersion) {
		return nil
	}
	next := *observed
	switch {
	case observed.Gone && !h.live():
		return nil
	case observed.Gone:
		next = *h.entry
		next.Gone, next.ResourceVersion = true, observed.ResourceVersion
	}
	body := next.Encode()
	if len(body) > limit-headerRoom {
		// Many keys are the likely cause. With its annotations, a source is still swept and served.
		next.Partial, next.Digests = true, feed.Digests{}
		body = next.Encode()
	}
	if len(body) > limit-headerRoom {
		body = shrink(next).Encode()
	}
	if sha256.Sum256(body) == h.sum {
		return nil
	}
	return body
}

// shrink keeps what tells a replicator where to look.
func shrink(e feed.Entry) *feed.Entry {
	only := func(pairs map[string]string, key string) map[string]string {
		if value, ok := pairs[key]; ok && len(value) <= maxSource {
			return map[string]string{key: value}
		}
		return nil
	}
	e.AnnotationKeys = nil
	e.Labels, e.Annotations = only(e.Labels, feed.CopyLabel), only(e.Annotations, feed.SourceAnnotation)
	e.Type = e.Type[:min(len(e.Type), maxSource)]
	return &e
}
