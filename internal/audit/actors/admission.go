package actors

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// maxReview has room for two objects of the API server's largest size, with their encoding.
	maxReview = 16 << 20
	// admissionPatience is the longest that a write to the cluster waits for NATS.
	admissionPatience = 500 * time.Millisecond
)

type admissionReview struct {
	APIVersion string             `json:"apiVersion"`
	Kind       string             `json:"kind"`
	Request    *admissionRequest  `json:"request,omitempty"`
	Response   *admissionResponse `json:"response,omitempty"`
}

type admissionRequest struct {
	UID         string          `json:"uid"`
	Resource    subjects.Kind   `json:"resource"`
	SubResource string          `json:"subResource"`
	Namespace   string          `json:"namespace"`
	Name        string          `json:"name"`
	Operation   string          `json:"operation"`
	UserInfo    identity        `json:"userInfo"`
	Object      json.RawMessage `json:"object"`
	OldObject   json.RawMessage `json:"oldObject"`
	DryRun      bool            `json:"dryRun"`
}

type admissionResponse struct {
	UID     string `json:"uid"`
	Allowed bool   `json:"allowed"`
}

// serveAdmission allows every request. It stores the actor before it answers,
// so that a reader never sees a change with only the attempt that lost a race.
func (s *Service) serveAdmission(w http.ResponseWriter, r *http.Request) error {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	var review admissionReview
	if err := json.Unmarshal(data, &review); err != nil {
		return describeJSON(err)
	}
	if review.Request == nil || review.Request.UID == "" {
		return errors.New("not an AdmissionReview: it lacks request.uid")
	}
	if c, writes := review.Request.claim(time.Now().UTC()); writes {
		ctx, cancel := context.WithTimeout(r.Context(), admissionPatience)
		defer cancel()
		// A failure is counted and logged, and must not hold up the cluster.
		_ = s.take(ctx, record.FromAdmission, []claim{c})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(admissionReview{
		APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview",
		Response: &admissionResponse{UID: review.Request.UID, Allowed: true},
	})
	return nil
}

// claim returns false for a request that cannot change a recorded object.
func (r *admissionRequest) claim(now time.Time) (claim, bool) {
	verb := strings.ToLower(r.Operation)
	effect, writes := effectOf(verb, r.SubResource)
	if !writes || r.DryRun || r.UserInfo.Username == "" || verb == "update" && bytes.Equal(r.Object, r.OldObject) {
		return claim{}, false
	}
	actor := record.Actor{
		User: r.UserInfo.Username, Groups: r.UserInfo.Groups, Verb: verb, Subresource: r.SubResource,
		Source: record.FromAdmission, RequestID: r.UID, Began: now, Ended: now, Effect: effect,
	}
	// The request's own name is empty with generateName and deletecollection.
	var target metadata
	if verb == "create" {
		sent := readBody(r.Object)
		if effect == record.Deleted && sent.dryRun() {
			return claim{}, false
		}
		if effect == record.Created {
			target = sent.Metadata
		}
	} else {
		target = readBody(r.OldObject).Metadata
		actor.FromVersion = target.ResourceVersion
	}
	if effect == record.Deleted && !target.DeletionTimestamp.IsZero() {
		return claim{}, false
	}
	actor.UID = target.UID
	object, filed := locate(r.Resource, r.Namespace, cmp.Or(target.Name, r.Name))
	return claim{object, actor}, filed
}
