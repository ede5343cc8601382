package actors

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// auditEvent is the part of an audit.k8s.io/v1 Event that matters here.
type auditEvent struct {
	AuditID          string    `json:"auditID"`
	Level            string    `json:"level"`
	Stage            string    `json:"stage"`
	RequestURI       string    `json:"requestURI"`
	Verb             string    `json:"verb"`
	User             identity  `json:"user"`
	ImpersonatedUser *identity `json:"impersonatedUser"`
	SourceIPs        []string  `json:"sourceIPs"`
	UserAgent        string    `json:"userAgent"`
	ObjectRef        struct {
		APIGroup    string `json:"apiGroup"`
		Resource    string `json:"resource"`
		Subresource string `json:"subresource"`
		Namespace   string `json:"namespace"`
		Name        string `json:"name"`
		// ResourceVersion is copied from the request's body, at any level.
		ResourceVersion string `json:"resourceVersion"`
	} `json:"objectRef"`
	ResponseStatus struct {
		Code    int `json:"code"`
		Details struct {
			UID string `json:"uid"`
		} `json:"details"`
	} `json:"responseStatus"`
	RequestObject  json.RawMessage `json:"requestObject"`
	ResponseObject json.RawMessage `json:"responseObject"`
	Received       time.Time       `json:"requestReceivedTimestamp"`
	StageTime      time.Time       `json:"stageTimestamp"`
	Annotations    struct {
		Truncated string `json:"audit.k8s.io/truncated"`
	} `json:"annotations"`
}

var errNotAnEvent = errors.New("not a Kubernetes audit event: it lacks auditID, stage or requestReceivedTimestamp")

func (e *auditEvent) check() error {
	if e.AuditID == "" || e.Stage == "" || e.Received.IsZero() {
		return errNotAnEvent
	}
	return nil
}

// claims returns nothing for a read, a failure, a dry run, or a write that is known to have changed nothing.
func (e *auditEvent) claims(source record.Source) []claim {
	ref := e.ObjectRef
	effect, writes := effectOf(e.Verb, ref.Subresource)
	if !writes || e.Stage != "ResponseComplete" || e.ResponseStatus.Code/100 != 2 || e.dryRun(effect) {
		return nil
	}
	// An apply or an update can create.
	if e.ResponseStatus.Code == http.StatusCreated && ref.Subresource == "" {
		effect = record.Created
	}
	actor := e.actor(source, effect)
	response := readBody(e.ResponseObject)
	answered := response.Metadata
	if answered.UID != "" {
		actor.UID, actor.Version = answered.UID, answered.ResourceVersion
	}
	switch {
	case actor.User == "":
		return nil
	case effect == record.Updated && e.Verb == "update" && ref.ResourceVersion != "" && ref.ResourceVersion != "0":
		if actor.FromVersion = ref.ResourceVersion; actor.FromVersion == actor.Version {
			return nil
		}
	case effect == record.Deleted && answered.doomedBefore(e.Received):
		return nil
	case effect == record.Deleted && e.ResponseStatus.Details.UID != "":
		actor.UID, actor.Gone = e.ResponseStatus.Details.UID, true
	}

	var claims []claim
	add := func(name string) {
		if object, filed := locate(subjects.Kind{Group: ref.APIGroup, Resource: ref.Resource}, ref.Namespace, name); filed {
			claims = append(claims, claim{object, actor})
		}
	}
	if e.Verb != "deletecollection" || response.Items == nil {
		add(cmp.Or(ref.Name, answered.Name))
		return claims
	}
	// The answer lists the objects as they were before the request.
	for _, item := range response.Items {
		if item.Metadata.DeletionTimestamp.IsZero() {
			actor.UID, actor.FromVersion = item.Metadata.UID, item.Metadata.ResourceVersion
			add(item.Metadata.Name)
		}
	}
	return claims
}

func (e *auditEvent) dryRun(effect record.Type) bool {
	_, query, _ := strings.Cut(e.RequestURI, "?")
	// Like the API server, go on with the pairs that parse.
	values, _ := url.ParseQuery(query)
	return values.Has("dryRun") || effect == record.Deleted && readBody(e.RequestObject).dryRun()
}

func (e *auditEvent) actor(source record.Source, effect record.Type) record.Actor {
	actor := record.Actor{
		User: e.User.Username, Groups: e.User.Groups,
		Verb: e.Verb, Subresource: e.ObjectRef.Subresource, UserAgent: e.UserAgent, SourceIPs: e.SourceIPs,
		Source: source, RequestID: e.AuditID, Began: e.Received.UTC(), Ended: e.Received.UTC(), Effect: effect,
		// Clients send a delete's options, dryRun among them, in the body.
		MaybeDryRun: effect == record.Deleted && (!strings.HasPrefix(e.Level, "Request") || e.Annotations.Truncated != ""),
	}
	if e.StageTime.After(e.Received) {
		actor.Ended = e.StageTime.UTC()
	}
	if as := e.ImpersonatedUser; as != nil && as.Username != "" {
		actor.User, actor.Groups, actor.Impersonator = as.Username, as.Groups, e.User.Username
	}
	return actor
}

const maxBatch = 64 << 20

var errNotABatch = errors.New("not an audit.k8s.io/v1 EventList")

// serveAudit answers 200 only once the batch is stored. After a 503 the API server sends it again.
func (s *Service) serveAudit(w http.ResponseWriter, r *http.Request) error {
	claims, err := readBatch(r.Body)
	if err != nil {
		return describeJSON(err)
	}
	if err := s.take(r.Context(), record.FromAudit, claims); err != nil {
		w.Header().Set("Retry-After", "2")
		http.Error(w, "the batch is not stored: "+err.Error(), http.StatusServiceUnavailable)
	}
	return nil
}

// readBatch holds one event at a time, since each can carry megabytes of bodies.
func readBatch(in io.Reader) ([]claim, error) {
	decoder := json.NewDecoder(in)
	if opening, err := decoder.Token(); opening != json.Delim('{') {
		return nil, errors.Join(errNotABatch, err)
	}
	var claims []claim
	var kind string
	for decoder.More() {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "kind":
			err = decoder.Decode(&kind)
		case key == "items":
			claims, err = readItems(decoder)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) || kind != "EventList" {
		return nil, errNotABatch
	}
	return claims, nil
}

func readItems(decoder *json.Decoder) ([]claim, error) {
	opening, err := decoder.Token()
	if err != nil || opening == nil {
		return nil, err
	}
	if opening != json.Delim('[') {
		return nil, errNotABatch
	}
	var claims []claim
	for decoder.More() {
		var event auditEvent
		if err := decoder.Decode(&event); err != nil {
			return nil, err
		}
		if err := event.check(); err != nil {
			return nil, err
		}
		claims = append(claims, event.claims(record.FromAudit)...)
	}
	_, err = decoder.Token()
	return claims, err
}

// describeJSON rewords the decoder's errors, which can quote their input.
func describeJSON(err error) error {
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return errors.New("not valid JSON")
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the field %q has the wrong type", mismatch.Field)
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return errors.New("a timestamp is not in RFC 3339 form")
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON ends too early")
	}
	return err
}
