package apiclient

import (
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestRefusalsKeepTheirCauseAndLoseEveryQuotation(t *testing.T) {
	const value = "pw1"
	secrets := schema.GroupResource{Resource: "secrets"}
	forbidden := func(cause string) error { return apierrors.NewForbidden(secrets, "db", errors.New(cause)) }
	for says, err := range map[string]error{
		`admission webhook "policy.example.com" denied`: &apierrors.StatusError{ErrStatus: metav1.Status{
			Code: 422, Reason: metav1.StatusReasonInvalid, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Field: value}}},
			Message: `admission webhook "policy.example.com" denied the request: exceeded quota: ` + value,
		}},
		`failed calling webhook "down.example.com"`: apierrors.NewInternalError(errors.New(`failed calling webhook "down.example.com": ` +
			`cannot parse ` + value)),
		"ValidatingAdmissionPolicy 'strong'": forbidden("ValidatingAdmissionPolicy 'strong' with binding 'all' denied request: " +
			value + " is weak"),
		"403 Forbidden":                    forbidden("some plugin dislikes " + value),
		"exceeded quota: none, requested":  forbidden("exceeded quota: none, requested: secrets=1"),
		`cannot create resource "secrets"`: forbidden(`User "replicator" cannot create resource "secrets"`),
		"409 Conflict":                     apierrors.NewAlreadyExists(secrets, "db"),
		"about data[login]": apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "db",
			field.ErrorList{field.Invalid(field.NewPath("data").Key("login"), value, "not JSON")}),
		"connection refused": errors.New("connection refused"),
	} {
		got := WithholdValues(err)
		if !strings.Contains(got.Error(), says) || strings.Contains(got.Error(), value) ||
			apierrors.ReasonForError(got) != apierrors.ReasonForError(err) {
			t.Errorf("%q became %q", err, got)
		}
	}
}
