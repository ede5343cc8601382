package auditlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"
)

var (
	errNotAnEvent = errors.New("not a Kubernetes audit event: it lacks auditID, stage or requestReceivedTimestamp")
	errCutOff     = errors.New("cut off")
	errTooLong    = fmt.Errorf("an entry is longer than %d MiB", maxValue>>20)

	// csvQuotes is how JSON starts in a cell of CSV.
	csvQuotes  = []byte(`"{""`)
	requestID  = regexp.MustCompile(`\\?"(?:auditID|insertId)\\?": ?\\?"([-\w]{1,64})\\?"`)
	base64Text = regexp.MustCompile(`^(H4sI|eyJ)[A-Za-z0-9+/=]+\s*$`)
)

// cutOff names the request of an entry that ends too early, so that it can be looked up.
func cutOff(value []byte) error {
	if id := requestID.FindSubmatch(value); id != nil {
		return fmt.Errorf("%w (request %s)", errCutOff, id[1])
	}
	return errCutOff
}

// describeText says what a line without JSON is.
func describeText(line []byte) error {
	switch {
	case bytes.Contains(line, []byte(" AUDIT: id=")):
		return errors.New("the legacy audit format, which has no object versions: give the API server --audit-log-format=json")
	case bytes.Contains(line, csvQuotes):
		return errors.New("a row of CSV, but the file's first line is no header with log_s, AuditId or @message")
	case base64Text.Match(line):
		return errors.New("base64: pipe it through `base64 -d`")
	}
	return errors.New("plain text, not an audit event")
}

// DescribeJSON rewords the decoder's errors, which can quote their input.
func DescribeJSON(err error) error {
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return errors.New("not valid JSON")
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the field %q has the wrong type", mismatch.Field)
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return errors.New("a timestamp is not in RFC 3339 form, so its date or zone is unclear: export the log as JSON")
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON ends too early")
	}
	return err
}
