// Package lease shares duties among collectors. Each holds one expiring lease
// in a NATS KV bucket, and every duty belongs to the holder that hashes highest
// for it. Leases only save work: in doubt, a collector does everything.
package lease

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
)

const (
	renewal = time.Second
	expiry  = 5 * time.Second
)

// Share is one collector's place among its peers.
type Share struct {
	// Changed fires when duties may have moved.
	Changed wake.Signal

	self, role string

	mu sync.Mutex
	// peers holds when each renewal was seen, so that no two clocks are compared.
	peers  map[string]time.Time
	joined bool
}

// errOtherRole is reported while a collector with other duties holds a lease.
var errOtherRole = errors.New("another collector of this cluster name has other flags, so the two share no work " +
	"and may undo each other's opt-ins; outside an upgrade, give them the same flags")

// New returns a share that owns nothing until Run has looked for peers. Only
// collectors of the same role are peers: another might not do a duty that fell to it.
func New(role string) *Share {
	return &Share{self: rand.Text(), role: role, peers: map[string]time.Time{}}
}

// Owns reports whether a duty is this collector's.
func (s *Share) Owns(duty string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := sha256.Sum256([]byte(s.self + duty))
	for peer := range s.peers {
		if theirs := sha256.Sum256([]byte(peer + duty)); bytes.Compare(theirs[:], own[:]) > 0 {
			return false
		}
	}
	return s.joined
}

// Joined reports whether the share knows its duties.
func (s *Share) Joined() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.joined
}

// Peers returns the number of other collectors.
func (s *Share) Peers() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.peers)
}

func (s *Share) change(edit func()) {
	s.mu.Lock()
	peers, joined := len(s.peers), s.joined
	edit()
	changed := peers != len(s.peers) || joined != s.joined
	s.mu.Unlock()
	if changed {
		s.Changed.Fire()
	}
}

// Run holds the lease, while able is true, until ctx ends, and then gives it up.
func (s *Share) Run(ctx context.Context, js jetstream.JetStream, cluster string, able func() bool, warn func(error)) {
	var expiring sync.WaitGroup
	defer expiring.Wait()
	expiring.Go(func() {
		for wake.Sleep(ctx, renewal/2, nil) {
			s.change(func() {
				maps.DeleteFunc(s.peers, func(_ string, seen time.Time) bool { return time.Since(seen) > expiry })
			})
		}
	})
	for {
		bucket, err := streams.OpenLeases(ctx, js, cluster)
		if err == nil {
			err = s.hold(ctx, bucket, able, warn)
		}
		if ctx.Err() != nil {
			return
		}
		warn(fmt.Errorf("leases are not available, so this collector does all the work: %w", err))
		s.change(func() { s.joined = true })
		wake.Sleep(ctx, renewal, nil)
	}
}

func (s *Share) hold(ctx context.Context, bucket jetstream.KeyValue, able func() bool, warn func(error)) error {
	watcher, err := bucket.WatchAll(ctx)
	if err != nil {
		return err
	}
	defer func() {
		_ = watcher.Stop()
		if ctx.Err() != nil {
			leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewal)
			defer cancel()
			_ = bucket.Delete(leaving, s.self) // If this fails, the lease expires.
		}
	}()
	ticker := time.NewTicker(renewal)
	defer ticker.Stop()
	// Keys that were there already may be dead collectors', such as this one's
	// last life. They count once they are renewed, which takes one short wait.
	var replayed bool
	var wait time.Duration
	var looked <-chan time.Time
	echo := time.Now()
	for err = s.renew(ctx, bucket, able); err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case <-looked:
			s.change(func() { s.joined = true })
		case <-ticker.C:
			if err = s.renew(ctx, bucket, able); !able() {
				echo = time.Now()
			} else if time.Since(echo) > expiry {
				return jetstream.ErrNoHeartbeat
			}
		case entry, open := <-watcher.Updates():
			switch {
			case !open:
				return jetstream.ErrConsumerDeleted
			case entry == nil:
				replayed, looked = true, time.After(wait)
			case entry.Key() == s.self:
				echo = time.Now()
			case entry.Operation() != jetstream.KeyValuePut:
				s.change(func() { delete(s.peers, entry.Key()) })
			case string(entry.Value()) != s.role:
				if replayed {
					warn(errOtherRole)
				}
			case replayed:
				s.change(func() { s.peers[entry.Key()] = time.Now() })
			default:
				wait = renewal + renewal/4
			}
		}
	}
	return err
}

func (s *Share) renew(ctx context.Context, bucket jetstream.KeyValue, able func() bool) error {
	if !able() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*renewal)
	defer cancel()
	_, err := bucket.Put(ctx, s.self, []byte(s.role))
	return err
}
