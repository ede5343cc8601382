package checkup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/subjects"
)

// Replicator is one replicator's answer. Its counts are for the whole cluster, going by the sync feed.
type Replicator struct {
	Name     string   `json:"name"`
	Dialects []string `json:"dialects,omitempty"`
	// Lag counts the messages of the feed that no replicator has finished with.
	Lag       uint64 `json:"lag"`
	Wanted    int    `json:"wanted"`
	InStep    int    `json:"inStep"`
	Conflicts int    `json:"conflicts"`
	Failing   int    `json:"failing"`
	// Refused counts the sources and pulls that are refused or invalid. The copies that such a source
	// has stopped updating are among the wanted, and not in step. A refused pull is not among them.
	Refused int `json:"refused"`
	// Problems keep it from doing its job.
	Problems []string `json:"problems,omitempty"`
}

// Feed is what the collector that writes the sync feed tells of it.
type Feed struct {
	// Requests counts the objects that wait for a replicator's work.
	Requests int `json:"requests"`
	// Unserved counts the sources that ask Reflector or mittwald's replicator to push, if those tools have made no copy.
	Unserved int `json:"unserved,omitempty"`
	// Problem is why the feed does not follow the cluster.
	Problem string `json:"problem,omitempty"`
}

// aboutFeed is the body of a request that a collector without a log answers too. Other askers would take it for one that records.
const aboutFeed = "feed"

// ServeFeed is [Serve] for a collector without a log. state returns nil while another collector writes the feed.
func ServeFeed(conn *nats.Conn, log subjects.Log, state func() *Feed) (*nats.Subscription, error) {
	return serve(conn, Subject(log), aboutFeed, func() Report { return Report{Feed: state()} })
}

// AskFeed returns the state of the sync feed, or nil if no collector that answers writes it.
func AskFeed(ctx context.Context, conn *nats.Conn, log subjects.Log, quiet time.Duration) (state *Feed, err error) {
	reports, err := gather[Report](ctx, conn, Subject(log), aboutFeed, quiet)
	if errors.Is(err, ErrSilent) {
		return nil, nil
	}
	for _, report := range reports {
		state = cmp.Or(state, report.Feed)
	}
	return state, err
}

// ReplicatorSubject is [Subject] for the replicators.
func ReplicatorSubject(feed subjects.Sync) string { return "decklog.replicators." + string(feed) }

// ServeReplicator is [Serve] for a replicator.
func ServeReplicator(conn *nats.Conn, feed subjects.Sync, report func() Replicator) (*nats.Subscription, error) {
	return serve(conn, ReplicatorSubject(feed), "", report)
}

// AskReplicators is [Ask] for the replicators.
func AskReplicators(ctx context.Context, conn *nats.Conn, feed subjects.Sync, quiet time.Duration) ([]Replicator, error) {
	reports, err := Gather[Replicator](ctx, conn, ReplicatorSubject(feed), quiet)
	if errors.Is(err, ErrSilent) {
		return nil, nil
	}
	slices.SortStableFunc(reports, func(a, b Replicator) int { return cmp.Compare(a.Name, b.Name) })
	return reports, err
}
