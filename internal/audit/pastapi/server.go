// Package pastapi serves one moment of a log as a read-only Kubernetes API, so that kubectl and other clients work on the past.
package pastapi

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/version"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/escape"
	"github.com/decklog/decklog/subjects"
)

// Config says what a [Server] serves.
type Config struct {
	Source history.Source
	At     history.Moment
	// Namespace is the one that a login for a single namespace may read. Other logins need not set it.
	Namespace string
	// Warn hears why an answer may be incomplete or was refused, and which client got it. It is called concurrently.
	Warn func(warning history.Warning, userAgent string)
}

// Server is the API's handler. It reads each kind from the log when it is first asked for, and keeps it in memory.
type Server struct {
	// token is the bearer token that every request must have.
	token string
	// now is the moment, also if that was given as a sequence. Ages count back from it.
	now time.Time

	config Config
	// lifetime bounds reads of the log, which outlive the request that began them.
	lifetime context.Context
	// oneNamespace is true if the login may read only config.Namespace.
	oneNamespace bool
	resources    []resource

	// readers bounds the reads of the log. Each takes up to two consumers, and a login for one namespace has eight.
	readers chan struct{}

	mu    sync.Mutex
	loads map[subjects.Object]*load
}

// New reads which kinds the log had at the moment. The server works until ctx ends.
func New(ctx context.Context, config Config) (*Server, error) {
	info, err := config.Source.Info(ctx)
	if err != nil {
		return nil, err
	}
	if config.At.Time.After(time.Now()) || config.At.Sequence > info.Last {
		return nil, fmt.Errorf("%s has not come yet: the log ends at seq:%d; give an earlier moment, or now", config.At, info.Last)
	}
	s := &Server{
		token: rand.Text(), config: config, lifetime: ctx, oneNamespace: info.Partial,
		readers: make(chan struct{}, 3), loads: map[subjects.Object]*load{},
	}
	if !info.Partial {
		s.config.Namespace = ""
	}
	log := &history.Log{Source: config.Source}
	if s.now, err = s.timeOfMoment(ctx, log); err != nil {
		return nil, err
	}
	s.resources, err = s.discover(ctx, log)
	return s, err
}

// timeOfMoment dates a sequence by the first record from there on that the login can see.
func (s *Server) timeOfMoment(ctx context.Context, log *history.Log) (time.Time, error) {
	if s.config.At.Sequence == 0 {
		return s.config.At.Time, nil
	}
	filter := log.Source.Log().All()
	if s.oneNamespace {
		filter = log.Source.Log().Namespace(s.config.Namespace)
	}
	for r, err := range log.Records(ctx, history.Scan{Filter: filter, From: s.config.At.Sequence, HeadersOnly: true}) {
		return r.Time, err
	}
	return time.Now(), nil
}

// ServeHTTP answers a request. Every failure is a Kubernetes Status.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := s.route(w, r)
	if err == nil {
		return
	}
	var failure *apierrors.StatusError
	switch {
	case errors.As(err, &failure):
	case errors.Is(err, history.ErrDenied):
		failure = forbidden("this login to the log may not read that: %v", err)
	default:
		failure = statusError(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "the log cannot be read: %v", err)
	}
	status := failure.Status()
	status.APIVersion, status.Kind, status.Message = "v1", "Status", printable(status.Message)
	// An informer hides these errors, and its client goes on as if there were no objects.
	if (status.Code == http.StatusForbidden || status.Code == http.StatusServiceUnavailable) && r.Context().Err() == nil {
		s.config.Warn(history.Warning{Cause: history.NotCovered, Text: status.Message}, r.UserAgent())
	}
	_ = writeJSON(w, int(status.Code), status) // A Status always encodes.
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) error {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
		return apierrors.NewUnauthorized("use the kubeconfig that `decklog at` made")
	}
	path := strings.Trim(r.URL.Path, "/")
	if r.Method == http.MethodPost && path == accessReviews {
		return s.reviewAccess(w, r)
	}
	target, isResource := parsePath(path)
	if strings.HasSuffix(target.Resource, "reviews") && r.Method == http.MethodPost {
		return s.readOnly("it has no users, and answers only whether one request can be made, as in `kubectl auth can-i list pods`")
	}
	if r.Method != http.MethodGet && target.subresource == "" {
		return s.readOnly("nothing can be changed")
	}
	if isResource {
		return s.serveResource(w, r, target)
	}
	switch path {
	case "version":
		addWarning(w, "the log does not hold the cluster's version, so this is the version of the API that decklog speaks")
		return writeJSON(w, http.StatusOK, version.Info{Major: "1", Minor: "37", GitVersion: "v1.37.0+decklog"})
	case "healthz", "livez", "readyz":
		fmt.Fprint(w, "ok")
		return nil
	// The log holds no schemas. With empty ones, `kubectl apply` gets as far as its write, and hears why that fails.
	case "openapi/v2":
		w.Header().Set("Content-Type", "application/octet-stream")
		return nil
	case "openapi/v3":
		return writeJSON(w, http.StatusOK, json.RawMessage(`{"paths":{}}`))
	}
	if document := s.discoveryDocument(path); document != nil {
		return writeJSON(w, http.StatusOK, document)
	}
	return notFound("the log has nothing for /%s", path)
}

// target is what the path of a request for objects names.
type target struct {
	schema.GroupVersionResource
	namespace, name, subresource string
}

func parsePath(path string) (t target, isResource bool) {
	parts := strings.Split(path, "/")
	switch {
	case slices.Contains(parts, ""):
		return t, false
	case len(parts) > 2 && parts[0] == "api":
		t.Version, parts = parts[1], parts[2:]
	case len(parts) > 3 && parts[0] == "apis":
		t.Group, t.Version, parts = parts[1], parts[2], parts[3:]
	default:
		return t, false
	}
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		t.namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	t.Resource, t.name, t.subresource = parts[0], parts[1], parts[2]
	return t, true
}

func (s *Server) serveResource(w http.ResponseWriter, r *http.Request, t target) error {
	switch t.subresource {
	case "log":
		return s.readOnly("it holds manifests, and not what containers printed")
	case "exec", "attach", "portforward", "proxy":
		return s.readOnly("nothing is running to connect to")
	}
	if r.Method != http.MethodGet {
		return s.readOnly("nothing can be changed")
	}
	if t.subresource != "" && t.subresource != "status" {
		return s.readOnly("it holds whole objects, and not their subresource " + t.subresource)
	}
	kind := subjects.Kind{Group: t.Group, Resource: t.Resource}
	res, known := s.resource(kind)
	switch {
	case !known:
		return forbidden("%s were not recorded at that moment, or the cluster did not serve them", kind)
	case res.Version != t.Version:
		return forbidden("%s were recorded in version %s, and cannot be converted to %s", kind, res.Version, t.Version)
	case !res.namespaced && t.namespace != "":
		return notFound("%s have no namespace", kind)
	case res.namespaced && t.namespace == "" && t.name != "":
		return notFound("%s are named within a namespace", kind)
	}
	return s.serveObjects(w, r, res, t)
}

func (s *Server) readOnly(consequence string) error {
	return statusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
		"this is decklog's read-only record of cluster %s at %s: %s", s.config.Source.Log(), s.now.Format(time.RFC3339), consequence)
}

// forbidden is the answer for what the log cannot know. Clients would take NotFound to mean that there was nothing.
func forbidden(format string, args ...any) *apierrors.StatusError {
	return statusError(http.StatusForbidden, metav1.StatusReasonForbidden, format, args...)
}

func notFound(format string, args ...any) error {
	return statusError(http.StatusNotFound, metav1.StatusReasonNotFound, format, args...)
}

func statusError(code int32, reason metav1.StatusReason, format string, args ...any) *apierrors.StatusError {
	status := metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, args...)}
	return &apierrors.StatusError{ErrStatus: status}
}

// writeJSON fails only before it has written anything.
func writeJSON(w http.ResponseWriter, code int, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(body) // The client has left.
	return nil
}

// warn puts the reasons why an answer may be incomplete into its header.
func (s *Server) warn(w http.ResponseWriter, r *http.Request, warnings []history.Warning) {
	const most = 20
	for i, warning := range warnings {
		s.config.Warn(warning, r.UserAgent())
		if i < most {
			addWarning(w, warning.Text)
		}
	}
	if more := len(warnings) - most; more > 0 {
		addWarning(w, fmt.Sprintf("and %d more; ask for one namespace to see them", more))
	}
}

func addWarning(w http.ResponseWriter, text string) {
	const persistentWarning = 299
	header, _ := utilnet.NewWarningHeader(persistentWarning, "-", printable(text)) // It refuses only what is not printable.
	w.Header().Add("Warning", header)
}

func printable(text string) string {
	return escape.Runes(text, func(r rune) bool { return r == utf8.RuneError || escape.IsControl(r) }, func(r rune) string {
		return strings.Trim(strconv.QuoteRuneToASCII(r), "'")
	})
}
