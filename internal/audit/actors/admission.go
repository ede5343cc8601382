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

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/audit/auditlog"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	// maxReview has room for two objects of the API server's largest size, with their encoding.
	maxReview = 16 << 20
	// admissionPatience is the longest that a write to the cluster waits for NATS.
	admissionPatience = 500 * time.Millisecond
)

// serveAdmission allows every request. It stores the actor before it answers,
// so that a reader never sees a change with only the attempt that lost a race.
func (s *Service) serveAdmission(w http.ResponseWriter, r *http.Request) error {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(data, &review); err != nil {
		return auditlog.DescribeJSON(err)
	}
	if review.Request == nil || review.Request.UID == "" {
		return errors.New("not an AdmissionReview: it lacks request.uid")
	}
	if c, writes := admissionClaim(review.Request, time.Now().UTC()); writes {
		ctx, cancel := context.WithTimeout(r.Context(), admissionPatience)
		defer cancel()
		// A failure is counted and logged, and must not hold up the cluster.
		_ = s.take(ctx, record.FromAdmission, []claim{c})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Response: &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true},
	})
	return nil
}

// admissionClaim returns false for a request that cannot change a recorded object.
func admissionClaim(r *admissionv1.AdmissionRequest, now time.Time) (claim, bool) {
	verb := strings.ToLower(string(r.Operation))
	effect, writes := effectOf(verb, r.SubResource)
	dryRun := r.DryRun != nil && *r.DryRun
	if !writes || dryRun || r.UserInfo.Username == "" || verb == "update" && bytes.Equal(r.Object.Raw, r.OldObject.Raw) {
		return claim{}, false
	}
	actor := record.Actor{
		User: r.UserInfo.Username, Groups: r.UserInfo.Groups, Verb: verb, Subresource: r.SubResource,
		Source: record.FromAdmission, RequestID: string(r.UID), Began: now, Ended: now, Effect: effect,
	}
	// The request's own name is empty with generateName and deletecollection.
	var target metadata
	if verb == "create" {
		sent := readBody(r.Object.Raw)
		if effect == record.Deleted && sent.dryRun() {
			return claim{}, false
		}
		if effect == record.Created {
			target = sent.Metadata
		}
	} else {
		target = readBody(r.OldObject.Raw).Metadata
		actor.FromVersion = target.ResourceVersion
	}
	if effect == record.Deleted && !target.DeletionTimestamp.IsZero() {
		return claim{}, false
	}
	actor.UID = target.UID
	object, filed := locate(subjects.Kind{Group: r.Resource.Group, Resource: r.Resource.Resource}, r.Namespace, cmp.Or(target.Name, r.Name))
	return claim{object, withSession(actor, r.UserInfo.Extra["sessionName"])}, filed
}
