package forward

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

const (
	maxAnswerQuoted = 300
	// lokiBlocked is what Loki answers when it drops the lines of a blocked tenant.
	lokiBlocked = 260
)

// answerError is an answer by which the receiver did not take a request.
type answerError struct {
	status int
	body   []byte
	// final says that sending the same records again is pointless.
	final bool
	// retryAfter is how long the receiver asked to be left alone.
	retryAfter time.Duration
}

// summary leaves out the body, in which a receiver may repeat its credentials.
func (e *answerError) summary() string {
	text := fmt.Sprintf("the receiver answered %d %s", e.status, http.StatusText(e.status))
	if e.status/100 == 2 {
		text += ", but reported a failure"
	}
	return text
}

func (e *answerError) Error() string {
	text := e.summary()
	if body := bytes.TrimSpace(e.body[:min(len(e.body), maxAnswerQuoted)]); len(body) > 0 {
		text += fmt.Sprintf(": %q", body)
	}
	switch {
	case e.final:
	case e.status == http.StatusUnauthorized, e.status == http.StatusForbidden:
		text += "; check --token-file, --header-file and --signing-secret-file"
	case e.status/100 == 3:
		text += "; redirects are not followed, so give --to the final address"
	case e.status == http.StatusNotFound, e.status == http.StatusMethodNotAllowed, e.status == http.StatusGone:
		text += "; check --to"
	case e.status == http.StatusUnsupportedMediaType:
		text += "; check --template and --content-type"
	}
	return text
}

// serviceAnswer has the fields by which the services behind the shipped templates report a failure.
// They are known by their form, so that a user's own template for one of them is as safe.
type serviceAnswer struct {
	// Slack. Other receivers say "ok": 1 or "ok": "true", which a bool would read as false.
	OK    json.RawMessage `json:"ok"`
	Error string          `json:"error"`
	// Splunk.
	Text string `json:"text"`
	Code int    `json:"code"`
	// Elasticsearch: each item has one member, which is named after its action.
	Errors bool                  `json:"errors"`
	Items  []map[string]bulkItem `json:"items"`
}

type bulkItem struct {
	Status int             `json:"status"`
	Error  json.RawMessage `json:"error"`
}

var (
	// slackRecordFaults and splunkRecordFaults blame the record. The other failures are of the token, channel, index or load.
	slackRecordFaults  = []string{"invalid_payload", "invalid_blocks", "msg_too_long", "no_text", "too_many_attachments"}
	splunkRecordFaults = []int{5, 6, 12, 13, 15}
	// splunkWarnings come with events that were taken.
	splunkWarnings = []int{24, 25}
)

const lastSplunkCode = 27

// judge returns nil if the receiver took the request. A failure is final if its status is in refuseOn.
func judge(status int, body []byte, templated bool, refuseOn []int) *answerError {
	failure := &answerError{status: status, body: body, final: slices.Contains(refuseOn, status)}
	var said serviceAnswer
	if templated {
		_ = json.Unmarshal(body, &said) // Any other answer leaves the verdict to the status.
	}
	switch {
	case said.Text != "" && said.Code > 0 && said.Code <= lastSplunkCode && !slices.Contains(splunkWarnings, said.Code):
		failure.final = slices.Contains(splunkRecordFaults, said.Code) && (failure.final || status/100 == 2)
	case status/100 != 2, status == lokiBlocked && templated:
	case string(said.OK) == "false":
		failure.final = slices.Contains(slackRecordFaults, said.Error)
	case said.Errors && len(said.Items) > 0:
		return judgeItems(failure, said.Items, refuseOn)
	case said.Errors:
	default:
		return nil
	}
	return failure
}

// judgeItems lets an item that is worth another try outrank one that is refused.
func judgeItems(failure *answerError, items []map[string]bulkItem, refuseOn []int) (verdict *answerError) {
	for _, actions := range items {
		for action, item := range actions {
			if repeat := action == "create" && item.Status == http.StatusConflict; repeat || item.Error == nil && item.Status < 300 {
				continue
			}
			verdict, failure.body = failure, fmt.Appendf(nil, "status %d for one item: %s", item.Status, item.Error)
			if failure.final = slices.Contains(refuseOn, item.Status); !failure.final {
				return verdict
			}
		}
	}
	return verdict
}
