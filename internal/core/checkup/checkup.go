// Package checkup lets a client ask the running services how they are. It
// uses plain NATS requests, which still work when the log cannot be written.
package checkup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/core/redaction"
	"github.com/decklog/decklog/subjects"
)

// Cause is a kind of [Problem].
type Cause string

const (
	// Disk means that NATS answers but stores nothing.
	Disk Cause = "disk"
	// Sealing means that attempts to seal the log keep failing.
	Sealing Cause = "sealing"
	// Flags means that another collector was told to record something else.
	Flags Cause = "flags"
)

// Problem is something that is wrong now.
type Problem struct {
	Cause Cause     `json:"cause"`
	Since time.Time `json:"since"`
	// Message gives the details and the remedy.
	Message string `json:"message"`
}

// Report is one collector's answer.
type Report struct {
	// Collector is the name that heartbeats show.
	Collector string    `json:"collector"`
	Version   string    `json:"version,omitempty"`
	Problems  []Problem `json:"problems,omitempty"`
	// Flags has the value of each flag on which all collectors must agree.
	Flags map[string]string `json:"flags"`
	// Redaction is what the collector's own flags ask for, whatever the log adds.
	Redaction redaction.Rules `json:"redaction"`
	// Feed is set by the collector that writes the sync feed.
	Feed *Feed `json:"feed,omitempty"`
}

var (
	// ErrDenied means that the NATS login may not ask.
	ErrDenied = errors.New("this NATS login may not ask the collectors")
	// ErrSilent means that something is subscribed to the requests, but does not answer.
	ErrSilent = errors.New("nothing answers")
)

// Subject returns the subject of the requests, which is outside the stream.
func Subject(log subjects.Log) string { return "decklog.checkup." + string(log) }

// Serve answers requests, across reconnects, until the subscription is ended.
func Serve(conn *nats.Conn, log subjects.Log, report func() Report) (*nats.Subscription, error) {
	return serve(conn, Subject(log), "", report)
}

// serve answers the requests whose body is question, or all of them if that is empty.
func serve[T any](conn *nats.Conn, subject, question string, report func() T) (*nats.Subscription, error) {
	return conn.Subscribe(subject, func(request *nats.Msg) {
		if question != "" && string(request.Data) != question {
			return
		}
		if body, err := json.Marshal(report()); err == nil && MayAnswer(request) {
			_ = request.Respond(body) // The sender stops waiting by itself.
		}
	})
}

// MayAnswer is false if the reply would go to a stream or to the API. NATS does
// not check a reply subject against the sender's rights, and a service may have more.
func MayAnswer(request *nats.Msg) bool {
	return request.Reply != "" && !strings.HasPrefix(request.Reply, "$") && !strings.HasPrefix(request.Reply, "decklog.")
}

// firstAnswerLimit is how long Gather waits if a service is subscribed but does not answer.
const firstAnswerLimit = 2 * time.Second

// Ask returns the running collectors' reports, by name.
func Ask(ctx context.Context, conn *nats.Conn, log subjects.Log, quiet time.Duration) ([]Report, error) {
	reports, err := Gather[Report](ctx, conn, Subject(log), quiet)
	if errors.Is(err, ErrSilent) {
		return nil, nil
	}
	reports = slices.DeleteFunc(reports, func(r Report) bool { return r.Flags == nil })
	slices.SortStableFunc(reports, func(a, b Report) int { return cmp.Compare(a.Collector, b.Collector) })
	return reports, err
}

// Gather returns the JSON answer of each service on a subject. Their number is
// not known, so it stops once no further one has come for the length of quiet.
func Gather[T any](ctx context.Context, conn *nats.Conn, subject string, quiet time.Duration) ([]T, error) {
	return gather[T](ctx, conn, subject, "", quiet)
}

func gather[T any](ctx context.Context, conn *nats.Conn, subject, question string, quiet time.Duration) ([]T, error) {
	inbox, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer func() { _ = inbox.Unsubscribe() }()
	if err := conn.PublishRequest(subject, inbox.Subject, []byte(question)); err != nil {
		return nil, err
	}
	// A refusal arrives before the answer to the flush.
	if err := conn.FlushTimeout(firstAnswerLimit); err != nil {
		return nil, err
	}
	if last := conn.LastError(); errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), subject) {
		return nil, ErrDenied
	}
	var reports []T
	for limit := firstAnswerLimit; ; limit = quiet {
		waiting, cancel := context.WithTimeout(ctx, limit)
		answer, err := inbox.NextMsgWithContext(waiting)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil && len(reports) == 0 {
			return nil, ErrSilent
		}
		if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) {
			return reports, ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		var report T
		if json.Unmarshal(answer.Data, &report) == nil {
			reports = append(reports, report)
		}
	}
}
