package apiclient

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

var (
	// plainRefusal matches the messages that the API server makes from names and numbers alone.
	plainRefusal = regexp.MustCompile(`^(namespaces "[^"]+" not found$|secrets( "[^"]+")? is forbidden: ` +
		`(exceeded quota|status unknown for quota|User "))`)
	// admissionLead matches the API server's words before those of a webhook or a policy.
	admissionLead = regexp.MustCompile(`^(admission webhook "[^"]+" denied the request|Internal error occurred: ` +
		`failed calling webhook "[^"]+"|` +
		`secrets( "[^"]+")? is forbidden: ValidatingAdmissionPolicy '[^']+'( with binding '[^']+')? denied request)`)
)

// WithholdValues makes the error from a write of a Secret fit for a log, an
// Event or a status. Webhooks, policies and validation can quote any part of a
// value in any encoding, so no search could clean their words, and none is kept.
// The code, the reason and the invalid fields stay.
func WithholdValues(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || plainRefusal.MatchString(refusal.ErrStatus.Message) {
		return err
	}
	given := refusal.ErrStatus
	kept := metav1.Status{Status: given.Status, Code: given.Code, Reason: given.Reason, Details: new(metav1.StatusDetails)}
	if kept.Message = admissionLead.FindString(given.Message); kept.Message == "" {
		kept.Message = fmt.Sprintf("the API server answered %d %s", given.Code, http.StatusText(int(given.Code)))
		if given.Details != nil {
			kept.Details.Name = given.Details.Name
			for _, cause := range given.Details.Causes {
				kept.Details.Causes = append(kept.Details.Causes, metav1.StatusCause{Type: cause.Type, Field: cause.Field})
			}
		}
	}
	if fields := InvalidFields(&apierrors.StatusError{ErrStatus: kept}); len(fields) > 0 {
		kept.Message += " about " + strings.Join(fields, ", ")
	}
	kept.Message += " (the rest could quote a value: see it by making the write with kubectl --dry-run=server)"
	return &apierrors.StatusError{ErrStatus: kept}
}

// withholdBody replaces the errors in which client-go quotes the whole answer that it could not decode.
func withholdBody(err error) error {
	if runtime.IsMissingKind(err) || runtime.IsMissingVersion(err) {
		return errors.New("the answer is not a Kubernetes object; check any proxy before the API server")
	}
	return err
}

// InvalidFields returns, in order, the fields for which the API server refused an object.
func InvalidFields(err error) []string {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return nil
	}
	var fields []string
	for _, cause := range refusal.ErrStatus.Details.Causes {
		if cause.Field != "" {
			fields = append(fields, cause.Field)
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}
