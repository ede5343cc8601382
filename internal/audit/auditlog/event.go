package auditlog

import (
	"encoding/json"
	"time"
)

// Event is the part of an audit.k8s.io/v1 Event that says who wrote to what.
type Event struct {
	AuditID          string    `json:"auditID"`
	Level            string    `json:"level"`
	Stage            string    `json:"stage"`
	RequestURI       string    `json:"requestURI"`
	Verb             string    `json:"verb"`
	User             User      `json:"user"`
	ImpersonatedUser *User     `json:"impersonatedUser"`
	SourceIPs        []string  `json:"sourceIPs"`
	UserAgent        string    `json:"userAgent"`
	ObjectRef        ObjectRef `json:"objectRef"`
	ResponseStatus   struct {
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

	// Spread is set for a log with one timestamp, which may be the request's start or its end.
	// The request is taken to reach that far to either side of Received.
	Spread time.Duration `json:"-"`
	// MayHaveCreated is set for a patch in a log that does not tell 201 Created from 200 OK.
	MayHaveCreated bool `json:"-"`
}

// User is who made a request.
type User struct {
	Username string   `json:"username"`
	Groups   []string `json:"groups"`
	Extra    struct {
		// SessionName is what EKS knows of the person behind an IAM role.
		SessionName []string `json:"sessionName"`
	} `json:"extra"`
}

// ObjectRef is what a request was about.
type ObjectRef struct {
	APIGroup    string `json:"apiGroup"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
	// ResourceVersion is copied from the request's body, at any level.
	ResourceVersion string `json:"resourceVersion"`
}

// Check returns an error for JSON that decoded, but is no audit event.
func (e *Event) Check() error {
	if e.AuditID == "" || e.Stage == "" || e.Received.IsZero() {
		return errNotAnEvent
	}
	return nil
}
