package actors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/audit/auditlog"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// auditClaims returns nothing for a read, a failure, a dry run, or a write that is known to have changed nothing.
func auditClaims(e *auditlog.Event, source record.Source) []claim {
	ref := e.ObjectRef
	effect, writes := effectOf(e.Verb, ref.Subresource)
	if !writes || e.Stage != "ResponseComplete" || e.ResponseStatus.Code/100 != 2 || isDryRun(e, effect) {
		return nil
	}
	// An apply or an update can create.
	if e.ResponseStatus.Code == http.StatusCreated && ref.Subresource == "" {
		effect = record.Created
	}
	actor := auditActor(e, source, effect)
	response := readBody(e.ResponseObject)
	answered, earliest := response.Metadata, e.Received.Add(-e.Spread)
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
	case effect == record.Deleted && answered.doomedBefore(earliest):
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
		// Unless the answer shows an older object, it stands for both, and the join finds which of them happened.
		if born := answered.CreationTimestamp; e.MayHaveCreated && (born.IsZero() || !born.Before(earliest.Truncate(time.Second))) {
			actor.Effect, actor.RequestID = record.Created, actor.RequestID+"/create"
			add(ref.Name)
		}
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

func isDryRun(e *auditlog.Event, effect record.Type) bool {
	_, query, _ := strings.Cut(e.RequestURI, "?")
	// Like the API server, go on with the pairs that parse.
	values, _ := url.ParseQuery(query)
	return values.Has("dryRun") || effect == record.Deleted && readBody(e.RequestObject).dryRun()
}

func auditActor(e *auditlog.Event, source record.Source, effect record.Type) record.Actor {
	// AKS puts a string in the place of a large body.
	bodyDropped := e.Annotations.Truncated != "" || bytes.HasPrefix(e.RequestObject, []byte(`"`))
	actor := record.Actor{
		User: e.User.Username, Groups: e.User.Groups,
		Verb: e.Verb, Subresource: e.ObjectRef.Subresource, UserAgent: e.UserAgent, SourceIPs: e.SourceIPs,
		Source: source, RequestID: e.AuditID, Began: e.Received.UTC(), Ended: e.Received.UTC(), Effect: effect,
		// Clients send a delete's options, dryRun among them, in the body.
		MaybeDryRun: effect == record.Deleted && (!strings.HasPrefix(e.Level, "Request") || bodyDropped),
	}
	if e.StageTime.After(e.Received) {
		actor.Ended = e.StageTime.UTC()
	}
	// Writes that overlap have no order, and get no name by their order. Of two deletes, the one that was logged first counts.
	if effect != record.Deleted {
		actor.Began, actor.Ended = actor.Began.Add(-e.Spread), actor.Ended.Add(e.Spread)
	}
	if as := e.ImpersonatedUser; as != nil && as.Username != "" {
		actor.User, actor.Groups, actor.Impersonator = as.Username, as.Groups, e.User.Username
	}
	return withSession(actor, e.User.Extra.SessionName)
}

const maxBatch = 64 << 20

var errNotABatch = errors.New("not an audit.k8s.io/v1 EventList")

// serveAudit answers 200 only once the batch is stored. After a 503 the API server sends it again.
func (s *Service) serveAudit(w http.ResponseWriter, r *http.Request) error {
	claims, err := readBatch(r.Body)
	if err != nil {
		return auditlog.DescribeJSON(err)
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
		var event auditlog.Event
		if err := decoder.Decode(&event); err != nil {
			return nil, err
		}
		if err := event.Check(); err != nil {
			return nil, err
		}
		claims = append(claims, auditClaims(&event, record.FromAudit)...)
	}
	_, err = decoder.Token()
	return claims, err
}
