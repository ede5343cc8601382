package status

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
)

// Subscription is a durable consumer of the log.
type Subscription struct {
	Name   string `json:"name"`
	Filter string `json:"filter"`
	// Pending counts the records that it has not acknowledged yet.
	Pending uint64 `json:"pending"`
}

// AddSubscriptions lists the durable consumers, if the login may.
func (r *Report) AddSubscriptions(ctx context.Context, source history.Stream) {
	if r.hides("storage") {
		return
	}
	// A forbidden request gets no answer.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	stream, err := source.JetStream.Stream(ctx, r.Stream)
	if err == nil && stream.CachedInfo().State.Consumers > 0 {
		consumers := stream.ListConsumers(ctx)
		for info := range consumers.Info() {
			if info.Config.Durable != "" {
				r.Subscriptions = append(r.Subscriptions, Subscription{Name: info.Name, Filter: info.Config.FilterSubject, Pending: info.NumPending + uint64(info.NumAckPending)})
			}
		}
		err = consumers.Err()
	}
	if err != nil {
		r.Hidden = append(r.Hidden, "subscriptions")
	}
	slices.SortFunc(r.Subscriptions, func(a, b Subscription) int { return cmp.Compare(a.Name, b.Name) })
}
