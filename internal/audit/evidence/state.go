package evidence

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/subjects"
)

// State is what a log says about its own seals. Nothing in it has been verified.
type State struct {
	// Newest is zero if the log has no seal.
	Newest Anchor `json:"newestSeal,omitzero"`
	// SealedTo is the last sequence that a seal covers, and Unsealed counts the messages after it, the newest seal aside.
	SealedTo uint64 `json:"sealedTo"`
	Unsealed uint64 `json:"unsealed"`
	// Keys are those that signed the seals that are left, the latest first.
	Keys []SigningKey `json:"keys,omitempty"`
}

// SigningKey is a key that seals name.
type SigningKey struct {
	ID       string    `json:"id"`
	PEM      string    `json:"publicKey"`
	LastUsed time.Time `json:"lastUsed"`
}

// ReadState reads the newest seal, and one more for each change of key.
func ReadState(ctx context.Context, js jetstream.JetStream, log subjects.Log) (State, error) {
	stream, err := streams.InspectLog(ctx, js, log)
	if err != nil {
		return State{}, err
	}
	seal, _, err := stream.NewestSeal(ctx, log)
	held := stream.CachedInfo().State
	if err != nil || seal.Number == 0 {
		return State{Unsealed: held.Msgs}, err
	}
	state := State{Newest: anchorOf(seal.Seal), SealedTo: seal.To, Unsealed: max(held.LastSeq, seal.Sequence) - seal.To - 1}
	for current, at := seal.Seal, seal.Sequence; ; {
		if id := keys.ID(current.Key); !slices.ContainsFunc(state.Keys, func(key SigningKey) bool { return key.ID == id }) {
			state.Keys = append(state.Keys, SigningKey{ID: id, PEM: string(keys.PublicPEM(current.Key)), LastUsed: current.Time})
		}
		if current.Rotated == 0 || current.Rotated >= at {
			return state, nil
		}
		at = current.Rotated
		msg, err := stream.GetMsg(ctx, at)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return state, nil
		}
		if err != nil {
			return state, err
		}
		// A damaged seal reads as zero and ends the walk; naming it is verify's job.
		if current, _ = proof.OpenSeal(msg.Data); current.Number == 0 {
			return state, nil
		}
	}
}

func anchorOf(seal proof.Seal) Anchor {
	return Anchor{Time: seal.Time.Truncate(time.Second), Hash: seal.Hash}
}
