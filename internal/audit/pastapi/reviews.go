package pastapi

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/subjects"
)

const accessReviews = "apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

// reviewAccess answers `kubectl auth can-i`. k9s asks the same before it opens any view.
func (s *Server) reviewAccess(w http.ResponseWriter, r *http.Request) error {
	const longest = 64 << 10
	review := new(authorizationv1.SelfSubjectAccessReview)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, longest))
	if err == nil {
		// Clients send JSON or protobuf.
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, review)
	}
	if err != nil || review.Spec.ResourceAttributes == nil {
		return apierrors.NewBadRequest("the body must be a SelfSubjectAccessReview with resourceAttributes, of up to 64 KiB")
	}
	reason := s.whyDenied(r, review.Spec.ResourceAttributes)
	review.APIVersion, review.Kind = authorizationv1.SchemeGroupVersion.String(), "SelfSubjectAccessReview"
	review.Status = authorizationv1.SubjectAccessReviewStatus{Allowed: reason == "", Reason: reason}
	return writeJSON(w, http.StatusCreated, review)
}

// whyDenied returns "" for a request that can be answered. If it allowed one that is then refused, k9s would show an empty table.
func (s *Server) whyDenied(r *http.Request, request *authorizationv1.ResourceAttributes) string {
	res, known := s.resource(subjects.Kind{Group: request.Group, Resource: request.Resource})
	switch {
	case !slices.Contains(readVerbs(), request.Verb) || request.Subresource != "" && request.Subresource != "status":
		return "this is a read-only record of the past"
	case !known:
		return "that kind was not recorded"
	case s.oneNamespace && res.scope(request.Namespace, request.Name) != s.config.Namespace:
		return "this login to the log may read only namespace " + s.config.Namespace
	}
	// k9s takes a review that times out for a denial, so a slow read is left to the request itself.
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	_, err := s.state(ctx, res, request.Namespace, request.Name)
	if !apierrors.IsForbidden(err) {
		return ""
	}
	// k9s drops the reason. It asks about Nodes and CRDs at every start, whatever its user looks at.
	if res.Kind != nodes && res.Kind != crds {
		s.config.Warn(history.Warning{Cause: history.NotCovered, Text: printable(err.Error())}, r.UserAgent())
	}
	return err.Error()
}
