// Package status gathers and prints what a log covers, what it lacks, and how much room it has.
package status

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/core/redaction"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Report is the state of a log. Parts that the reader may not see are empty.
type Report struct {
	Cluster    string              `json:"cluster"`
	Stream     string              `json:"stream"`
	Collectors []history.Collector `json:"collectors"`
	Namespaces []history.Namespace `json:"namespaces"`
	Kinds      []record.Coverage   `json:"kinds"`
	// Warnings say why the log may not show the cluster as it is now.
	Warnings []history.Warning `json:"warnings"`
	// Gaps has one item for gaps, or delays, that overlap.
	Gaps          []history.Warning `json:"gaps"`
	Lag           *Lag              `json:"lag,omitempty"`
	Subscriptions []Subscription    `json:"subscriptions,omitempty"`
	Storage       *Storage          `json:"storage,omitempty"`
	Index         *Index            `json:"index,omitempty"`
	Seals         *evidence.State   `json:"seals,omitempty"`
	// Sources are where the names of users come from.
	Sources []record.SourceState `json:"sources"`
	// Faults are what the running collectors report, and Redaction is nil if the log holds no rules.
	Faults    []Fault          `json:"faults,omitempty"`
	Redaction *redaction.Rules `json:"redaction,omitempty"`
	// Replication is nil if it is not in use.
	Replication *Replication `json:"replication,omitempty"`
	// Hidden names the parts that the reader may not see.
	Hidden []string `json:"hidden,omitempty"`
}

// Lag describes the newest change.
type Lag struct {
	Sequence uint64    `json:"sequence"`
	Seen     time.Time `json:"seen"`
	// Seconds is how long after being seen it was stored.
	Seconds float64 `json:"seconds"`
}

// Read reports on one namespace, or on all if namespace is empty.
func Read(ctx context.Context, log *history.Log, namespace string) (*Report, error) {
	info, err := log.Source.Info(ctx)
	if err != nil {
		return nil, err
	}
	r := &Report{Cluster: string(log.Source.Log()), Stream: log.Source.Log().Stream()}
	for _, part := range []struct {
		name string
		read func() error
	}{
		{"collectors", func() (err error) { r.Collectors, err = log.Collectors(ctx); return err }},
		{"namespaces", func() (err error) { r.Namespaces, err = namespaces(ctx, log, namespace); return err }},
		{"kinds", func() (err error) { r.Kinds, err = log.Kinds(ctx, namespace); return err }},
		{"current", func() (err error) { r.Warnings, err = current(ctx, log, namespace, r.Kinds); return err }},
		{"gaps", func() error {
			gaps, err := log.Gaps(ctx)
			r.Gaps = history.Summarize(gaps)
			return err
		}},
		{"users", func() (err error) { r.Sources, err = log.Sources(ctx); return err }},
		{"lag", func() (err error) { r.Lag, err = lag(ctx, log, namespace, info); return err }},
		{"storage", func() (err error) { r.Storage, err = storage(ctx, log, info); return err }},
	} {
		if err := part.read(); errors.Is(err, history.ErrDenied) {
			r.Hidden = append(r.Hidden, part.name)
		} else if err != nil {
			return nil, err
		}
	}
	// Programs get [] rather than null.
	r.Collectors, r.Namespaces, r.Kinds, r.Gaps = nonNil(r.Collectors), nonNil(r.Namespaces), nonNil(r.Kinds), nonNil(r.Gaps)
	r.Sources, r.Warnings = nonNil(r.Sources), nonNil(r.Warnings)
	return r, nil
}

func nonNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func namespaces(ctx context.Context, log *history.Log, name string) ([]history.Namespace, error) {
	if name == "" {
		return log.Namespaces(ctx)
	}
	namespace, err := log.Namespace(ctx, name)
	if err != nil {
		return nil, err
	}
	return []history.Namespace{namespace}, nil
}

func lag(ctx context.Context, log *history.Log, namespace string, info history.Info) (*Lag, error) {
	const recent = 5000
	var newest *Lag
	filter := log.Source.Log().Filter(subjects.Object{Namespace: namespace})
	scan := history.Scan{Filter: filter, From: info.Last - min(info.Last, recent), To: info.Last, HeadersOnly: true}
	for message, err := range log.Source.Scan(ctx, scan) {
		if err != nil {
			return nil, err
		}
		if r, err := record.Decode(message.Subject, message.Sequence, message.Header, nil); err == nil {
			newest = &Lag{Sequence: r.Sequence, Seen: r.Time, Seconds: max(0, message.Stored.Sub(r.Time).Seconds())}
		}
	}
	return newest, nil
}

// Problems says what is wrong now. Past gaps and kinds left out on purpose are not.
func (r *Report) Problems() []string {
	var problems []string
	if !r.hides("collectors") && !slices.ContainsFunc(r.Collectors, func(c history.Collector) bool { return c.Alive }) {
		problems = append(problems, "no collector is running")
	} else if r.warns(history.Silent) {
		problems = append(problems, "no collector vouches for some kinds")
	}
	if r.warns(history.NotCovered) {
		problems = append(problems, "some kinds cannot be read or stored")
	}
	if r.warns(history.WrongClock) {
		problems = append(problems, "a collector's clock is wrong")
	}
	problems = append(problems, r.Replication.Problems()...)
	if r.Storage != nil && r.Storage.Full {
		problems = append(problems, "the log is full")
	}
	problems = append(problems, r.forwarderProblems()...)
	problems = append(problems, r.indexProblems()...)
	return append(problems, r.faultSummaries()...)
}

func (r *Report) hides(part string) bool { return slices.Contains(r.Hidden, part) }
