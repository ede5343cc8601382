package record

import "time"

const (
	// ActorNote holds an [Actor].
	ActorNote Type = "actor"
	// SourceNote holds a [SourceState].
	SourceNote Type = "source"
)

// Source is a way in which decklog learns who made a request.
type Source string

// The sources of names.
const (
	FromAudit     Source = "audit"
	FromImport    Source = "import"
	FromAdmission Source = "admission"
)

// Actor says who asked for a write to the object of its subject. It is evidence
// about a request, which readers join to changes. It holds no part of a body
// other than a uid and versions.
type Actor struct {
	// User and Groups are the identity that the request ran as.
	User   string   `json:"user"`
	Groups []string `json:"groups,omitempty"`
	// Impersonator is who logged in, if that is someone else. Admission cannot see it.
	Impersonator string `json:"impersonator,omitempty"`
	// Session is the name that the caller gave its IAM session on EKS, usually the person's. Role is the name of its
	// login, if that did not end in the session already. User, or else Impersonator, is then Role:Session.
	Session     string `json:"session,omitempty"`
	Role        string `json:"role,omitempty"`
	Verb        string `json:"verb"`
	Subresource string `json:"subresource,omitempty"`
	UserAgent   string `json:"userAgent,omitempty"`
	// SourceIPs ends with the address that the API server saw. The client can make up the others.
	SourceIPs []string `json:"sourceIPs,omitempty"`

	// Source is [FromAdmission] for an attempt, which may have failed afterwards.
	// From the other sources, only requests that succeeded are kept.
	Source Source `json:"source"`
	// RequestID is the audit ID or the admission review's uid.
	RequestID string `json:"requestID,omitempty"`
	// Began and Ended bound the request on the API server's clock. For
	// admission, both are the moment of the call on the collector's.
	Began time.Time `json:"began"`
	Ended time.Time `json:"ended"`

	// Effect is what was asked for: [Created], [Updated] or [Deleted].
	Effect Type `json:"effect"`
	// UID is the object's, where known.
	UID string `json:"uid,omitempty"`
	// FromVersion is the resourceVersion that the request built on, and Version
	// the one in the answer, where known. A write that changes nothing answers
	// with the previous writer's.
	FromVersion string `json:"fromVersion,omitempty"`
	Version     string `json:"version,omitempty"`
	// Gone is true if the answer said that the object was removed at once.
	Gone bool `json:"gone,omitempty"`
	// MaybeDryRun is true for a delete whose options the audit event leaves out.
	MaybeDryRun bool `json:"maybeDryRun,omitempty"`
}

// SourceState shows that a source of names is set up.
type SourceState struct {
	Source Source `json:"source"`
	// Expires is when a webhook counts as gone, unless a later note says otherwise. It is zero for an import.
	Expires time.Time `json:"expires,omitzero"`
	// LastCall is when a webhook was last called, or when an import ended.
	LastCall time.Time `json:"lastCall,omitzero"`
}
