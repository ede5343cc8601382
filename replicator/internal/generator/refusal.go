package generator

import "fmt"

// The reasons of the Ready condition.
const (
	reasonReady         = "Synced"
	reasonInvalid       = "InvalidSpec"
	reasonRefused       = "Refused"
	reasonConflict      = "Conflict"
	reasonInput         = "InputUnavailable"
	reasonWriteFailed   = "WriteFailed"
	reasonCopiesPending = "CopiesNotInSync"
)

// refusal is a failure that a person must mend. Its message goes into the
// status, and from there into the audit log, so it never quotes a value or a template.
type refusal struct{ reason, message string }

func (r *refusal) Error() string { return r.message }

func refuse(reason, format string, args ...any) error {
	return &refusal{reason: reason, message: fmt.Sprintf(format, args...)}
}
