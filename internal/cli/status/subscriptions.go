package status

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/forward"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
)

// Subscription is a durable consumer of the log.
type Subscription struct {
	Name   string `json:"name"`
	Filter string `json:"filter"`
	// Pending counts the records that it has not acknowledged yet.
	Pending uint64 `json:"pending"`
	// Forwarder is set if `decklog forward` reads it.
	Forwarder *forward.Health `json:"forwarder,omitempty"`
}

// AddSubscriptions lists the durable consumers, if the login may.
func (r *Report) AddSubscriptions(ctx context.Context, source history.Stream) error {
	if r.hides("storage") {
		r.Hidden = append(r.Hidden, "subscriptions")
		return nil
	}
	consumers, err := r.durables(ctx, source)
	forwarders := forward.HealthOf(consumers)
	// A running forwarder looks stopped in the instant between two of its requests to NATS.
	if err == nil && slices.ContainsFunc(slices.Collect(maps.Values(forwarders)), func(h forward.Health) bool { return !h.Running }) {
		wake.Sleep(ctx, 400*time.Millisecond, nil)
		consumers, err = r.durables(ctx, source)
		for name, again := range forward.HealthOf(consumers) {
			if !forwarders[name].Running {
				forwarders[name] = again
			}
		}
	}
	if errors.Is(err, history.ErrDenied) {
		r.Hidden = append(r.Hidden, "subscriptions")
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(consumers)) {
		info := consumers[name]
		s := Subscription{Name: name, Filter: info.Config.FilterSubject, Pending: info.NumPending + uint64(info.NumAckPending)}
		if health, found := forwarders[name]; found {
			s.Forwarder = &health
		}
		r.Subscriptions = append(r.Subscriptions, s)
	}
	return err
}

func (r *Report) durables(ctx context.Context, source history.Stream) (map[string]*jetstream.ConsumerInfo, error) {
	reader := streams.Reader{JetStream: source.JetStream, Stream: r.Stream, Timeout: streams.RequestTimeout}
	stream, err := reader.Open(ctx)
	if err != nil || stream.CachedInfo().State.Consumers == 0 {
		return nil, err
	}
	return streams.Request(ctx, reader, "CONSUMER.LIST."+r.Stream, func(ctx context.Context) (map[string]*jetstream.ConsumerInfo, error) {
		durables, consumers := map[string]*jetstream.ConsumerInfo{}, stream.ListConsumers(ctx)
		for info := range consumers.Info() {
			if info.Config.Durable != "" {
				durables[info.Name] = info
			}
		}
		return durables, consumers.Err()
	})
}

func (r *Report) subscriptionLines() (lines []string) {
	for _, s := range r.Subscriptions {
		lines = append(lines, fmt.Sprintf("%s: %d records behind on %s", s.Name, s.Pending, s.Filter))
		f := s.Forwarder
		if f == nil {
			continue
		}
		if count := len(f.SetAside); count > 0 {
			lines = append(lines, fmt.Sprintf(
				"  refused and set aside: %d, the first is seq:%d; run its command with --resend refused or --dismiss refused",
				count, f.SetAside[0]))
		}
		if f.Failing != "" {
			lines = append(lines, "  failing "+f.Failing)
		} else if !f.Running {
			lines = append(lines, fmt.Sprintf("  not running: start it, or forget it with `decklog forward --name %s --remove`", s.Name))
		}
	}
	return lines
}

// forwarderProblems leaves out a stopped forwarder for which nothing waits.
func (r *Report) forwarderProblems() (problems []string) {
	for _, s := range r.Subscriptions {
		switch f := s.Forwarder; {
		case f == nil:
		case len(f.SetAside) > 0:
			problems = append(problems, fmt.Sprintf("forwarder %s has set refused records aside", s.Name))
		case f.Failing != "":
			problems = append(problems, fmt.Sprintf("forwarder %s cannot deliver", s.Name))
		case !f.Running && f.Waiting:
			problems = append(problems, fmt.Sprintf("forwarder %s is not running, and records wait for it", s.Name))
		}
	}
	return problems
}
