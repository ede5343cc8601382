package ui

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/subjects"
)

// refusal is an error that is the request's own doing.
type refusal struct {
	status int
	error
}

func badRequest(format string, args ...any) error {
	return refusal{http.StatusBadRequest, fmt.Errorf(format, args...)}
}

var (
	errNoToken  = refusal{http.StatusUnauthorized, errors.New("a Kubernetes bearer token is needed")}
	errBadToken = refusal{http.StatusUnauthorized,
		errors.New("the cluster does not accept this token. It may have expired, or be meant for another cluster or audience")}
)

// request is a call of the API by a known viewer.
type request struct {
	viewer *viewer
	query  url.Values
	// namespace is set by [Server.inNamespace].
	namespace string
}

func (r request) sequence(name string) (uint64, error) {
	sequence, err := strconv.ParseUint(r.query.Get(name), 10, 63)
	if err != nil {
		return 0, badRequest("%q is not the sequence of a record", r.query.Get(name))
	}
	return sequence, nil
}

// handler may return an error only while it has written nothing.
type handler func(context.Context, http.ResponseWriter, request) error

// api finds out who is asking, and turns errors into answers.
func (s *Server) api(next handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		who, err := s.identify(r)
		if err == nil {
			err = s.Ready()
		}
		if err == nil {
			err = next(r.Context(), w, request{viewer: who, query: r.URL.Query()})
		}
		if err != nil {
			s.fail(w, r, err)
		}
	}
}

func (s *Server) identify(r *http.Request) (*viewer, error) {
	if s.reviewer == nil {
		return new(viewer), nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, errNoToken
	}
	return s.reviewer.authenticate(r.Context(), strings.TrimSpace(token))
}

// inNamespace turns away a viewer who may list nothing in the namespace asked
// for, in the same words whether or not it exists. Handlers still check each kind.
func (s *Server) inNamespace(next handler) handler {
	return func(ctx context.Context, w http.ResponseWriter, r request) error {
		// An empty namespace would select them all.
		r.namespace = r.query.Get("namespace")
		if r.namespace != subjects.ClusterScope && len(validation.IsDNS1123Label(r.namespace)) > 0 {
			return badRequest("%q is not the name of a namespace, which has up to 63 lower-case letters, digits and hyphens", r.namespace)
		}
		allowed, err := s.admits(ctx, r.viewer, r.namespace)
		if err != nil {
			return err
		}
		if !allowed {
			const text = "the user %s may not list anything in the namespace %s. Ask for a Role that allows it"
			return refusal{http.StatusForbidden, fmt.Errorf(text, r.viewer.user.Username, r.namespace)}
		}
		return next(ctx, w, r)
	}
}

// answer makes a handler of a function that returns one JSON value.
func answer[T any](read func(context.Context, request) (T, error)) handler {
	return func(ctx context.Context, w http.ResponseWriter, r request) error {
		value, err := read(ctx, r)
		if err == nil {
			writeJSON(w, http.StatusOK, value)
		}
		return err
	}
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusServiceUnavailable
	if refused, ok := errors.AsType[refusal](err); ok {
		status = refused.status
	} else if r.Context().Err() == nil && !errors.Is(err, history.ErrNoLog) {
		s.config.Log.Warn().Err(err).Str("path", r.URL.Path).Msg("the page cannot answer")
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, status, struct {
		Error string `json:"error"`
	}{sentence(err.Error())})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the viewer has gone.
}

// sentence gives a message the capital and the full stop that a page needs.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}
