package pastapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/subjects"
)

// object is one manifest as it is served.
type object struct {
	// key is the namespace, a slash and the name. The API server orders lists by it.
	key      string
	manifest []byte
}

// state is the objects of one kind at the moment: in every namespace, in one, or with one name.
type state struct {
	objects  []object
	warnings []history.Warning
	// version is the highest resourceVersion among the objects.
	version string
}

// load reads a state once, so that all pages of a list and its watch agree.
type load struct {
	done  chan struct{}
	state *state
	err   error
}

// state returns the objects that a pattern selects, whose namespace and name may be empty.
func (s *Server) state(ctx context.Context, res resource, namespace, name string) (*state, error) {
	if res.unnoted {
		return nil, forbidden("%s were not recorded: a kind without a namespace takes --cluster-scoped, and is read with no -n", res.Kind)
	}
	pattern := subjects.Object{Namespace: namespace, Kind: res.Kind, Name: name}
	if res.Kind == namespaces {
		pattern.Namespace = name
	}
	s.mu.Lock()
	l := s.loads[pattern]
	if l == nil {
		l = &load{done: make(chan struct{})}
		s.loads[pattern] = l
		go s.run(l, res, pattern)
	}
	s.mu.Unlock()
	select {
	case <-l.done:
		return l.state, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Server) run(l *load, res resource, pattern subjects.Object) {
	defer close(l.done)
	s.readers <- struct{}{}
	defer func() { <-s.readers }()
	if l.state, l.err = s.read(res, pattern); l.err != nil {
		// The next request tries again.
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.loads, pattern)
	}
}

// listed returns an object from a list that has been read and is complete. `kubectl describe` gets each item of its list again.
func (s *Server) listed(res resource, namespace, name string) (object, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, scope := range []string{namespace, ""} {
		l := s.loads[subjects.Object{Namespace: scope, Kind: res.Kind}]
		if l == nil || !isClosed(l.done) || len(l.state.warnings) > 0 {
			continue
		}
		if i, found := slices.BinarySearchFunc(l.state.objects, namespace+"/"+name, compareKey); found {
			return l.state.objects[i], true
		}
	}
	return object{}, false
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func compareKey(o object, key string) int { return cmp.Compare(o.key, key) }

func (s *Server) read(res resource, pattern subjects.Object) (*state, error) {
	result := &state{version: "1"}
	var mu sync.Mutex
	warn := func(warning history.Warning) {
		mu.Lock()
		defer mu.Unlock()
		if !slices.ContainsFunc(result.warnings, func(w history.Warning) bool { return w.Text == warning.Text }) {
			result.warnings = append(result.warnings, warning)
		}
	}
	log := &history.Log{Source: s.config.Source, Warn: warn}
	query := history.Query{Namespace: pattern.Namespace, Kinds: []subjects.Kind{pattern.Kind}, Name: pattern.Name}
	warnings, err := log.CheckState(s.lifetime, query, s.config.At)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		warn(warning)
	}
	entries, err := log.State(s.lifetime, query, s.config.At)
	if err != nil {
		return nil, err
	}
	for i := range entries {
		entry := &entries[i]
		o := object{key: "/" + entry.Address.Object.Name, manifest: entry.Data}
		if res.namespaced {
			o.key = entry.Address.Object.Namespace + o.key
		}
		if res.Kind == secrets {
			if o.manifest, err = decodableSecret(o.manifest); err != nil {
				return nil, fmt.Errorf("record %d is damaged: %w", entry.Sequence, err)
			}
		}
		if entry.APIVersion != res.apiVersion() {
			text := fmt.Sprintf("some %s were recorded as %s, and are not converted to %s", res.Kind, entry.APIVersion, res.apiVersion())
			warn(history.Warning{Cause: history.Omitted, Text: text})
		}
		if order, err := resourceversion.CompareResourceVersion(entry.ResourceVersion, result.version); err == nil && order > 0 {
			result.version = entry.ResourceVersion
		}
		result.objects = append(result.objects, o)
	}
	slices.SortFunc(result.objects, func(a, b object) int { return compareKey(a, b.key) })
	return result, nil
}

// unknown returns the reason if a state is empty only because the log was not looking. An empty list would then be false.
func (st *state) unknown(namespace string) (reason history.Warning, isUnknown bool) {
	if len(st.objects) > 0 {
		return reason, false
	}
	for _, w := range st.warnings {
		wholeScope := w.Namespace == "" || w.Namespace == namespace
		beforeTheLog := w.Cause == history.Expired && w.From.IsZero()
		if wholeScope && (w.Cause == history.NotCovered || w.Cause == history.NotRecorded || beforeTheLog) {
			return w, true
		}
	}
	return reason, false
}

// digestMark is an annotation whose name no API server accepts, so that a Secret from here cannot be applied over a real one.
const digestMark = "decklog.io/the values are digests"

// decodableSecret encodes a Secret's digests as base64, without which typed clients cannot read it.
func decodableSecret(manifest []byte) ([]byte, error) {
	var secret map[string]any
	if err := json.Unmarshal(manifest, &secret); err != nil {
		return nil, err
	}
	data, _ := secret["data"].(map[string]any)
	metadata, _ := secret["metadata"].(map[string]any)
	if len(data) == 0 || metadata == nil {
		return manifest, nil
	}
	for key, digest := range data {
		data[key] = fmt.Append(nil, digest)
	}
	annotations, _ := metadata["annotations"].(map[string]any)
	if annotations == nil {
		annotations = map[string]any{}
	}
	annotations[digestMark], metadata["annotations"] = "true", annotations
	return json.Marshal(secret)
}
