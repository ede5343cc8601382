package pastapi

import (
	"io"
	"net/http"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/decklog/decklog/record"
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
	reason := s.whyDenied(review.Spec.ResourceAttributes)
	review.APIVersion, review.Kind = authorizationv1.SchemeGroupVersion.String(), "SelfSubjectAccessReview"
	review.Status = authorizationv1.SubjectAccessReviewStatus{Allowed: reason == "", Reason: reason}
	return writeJSON(w, http.StatusCreated, review)
}

// whyDenied returns "" for a request that can be answered.
func (s *Server) whyDenied(request *authorizationv1.ResourceAttributes) string {
	res, known := s.resource(subjects.Kind{Group: request.Group, Resource: request.Resource})
	switch {
	case !slices.Contains(readVerbs(), request.Verb) || request.Subresource != "" && request.Subresource != "status":
		return "this is a read-only record of the past"
	case !known || res.unnoted || res.State == record.Excluded:
		return "that kind was not recorded"
	case s.oneNamespace && res.scope(request.Namespace, request.Name) != s.config.Namespace:
		return "this login to the log may read only namespace " + s.config.Namespace
	}
	return ""
}
