package pastapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
// It fails with Forbidden if the log cannot know them.
func (s *Server) state(ctx context.Context, res resource, namespace, name string) (*state, error) {
	if res.unnoted {
		return nil, forbidden("%s were not recorded: a kind without a namespace takes --cluster-scoped", res.Kind)
	}
	if res.Kind == groupEvents {
		res.Kind = coreEvents
	}
	if o, found := s.listed(res, namespace, name); found {
		return &state{objects: []object{o}}, nil
	}
	pattern := subjects.Object{Namespace: res.scope(namespace, name), Kind: res.Kind, Name: name}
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
	if l.state, l.err = s.read(res, pattern); l.err != nil && !apierrors.IsForbidden(l.err) {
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
	for _, scope := range []string{res.scope(namespace, ""), ""} {
		l := s.loads[subjects.Object{Namespace: scope, Kind: res.Kind}]
		if l == nil || !isClosed(l.done) || l.err != nil || len(l.state.warnings) > 0 {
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
	if len(entries) == 0 {
		if err := s.refuseIfUnknown(log, pattern, result.warnings); err != nil {
			return nil, err
		}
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

// refuseIfUnknown is for a state with no objects. It fails if that is only because the log was not looking,
// since an empty list would then be false.
func (s *Server) refuseIfUnknown(log *history.Log, pattern subjects.Object, warnings []history.Warning) error {
	// reasons has one for each namespace, and under "" one that concerns them all.
	reasons := map[string]history.Warning{}
	for _, w := range slices.Backward(warnings) {
		beforeTheLog := w.Cause == history.Expired && w.From.IsZero()
		if w.Cause == history.NotCovered || w.Cause == history.NotRecorded || beforeTheLog {
			reasons[w.Namespace] = w
		}
	}
	refuse := func(reason string) error {
		return forbidden("%s were not recorded at that moment: %s", pattern.Kind, reason)
	}
	own, hasOwn := reasons[pattern.Namespace]
	if own.Cause == history.NotRecorded && pattern.Namespace != "" {
		// This error lists the namespaces that are recorded.
		if _, err := log.Namespace(s.lifetime, pattern.Namespace); errors.Is(err, history.ErrUnknown) {
			return refuse(err.Error())
		}
	}
	if shared, hasShared := reasons[""]; hasShared || hasOwn {
		return refuse(cmp.Or(shared.Text, own.Text))
	}
	if pattern.Namespace != "" || len(reasons) == 0 {
		return nil
	}
	recorded, err := log.Namespaces(s.lifetime)
	if err != nil || len(recorded) == 0 {
		return err
	}
	for _, namespace := range recorded {
		if _, unknown := reasons[namespace.Name]; !unknown {
			return nil
		}
	}
	return refuse(reasons[recorded[0].Name].Text)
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
