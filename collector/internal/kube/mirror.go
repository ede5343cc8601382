package kube

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/wake"
)

var errRestored = errors.New("the cluster went back to an earlier state")

// ListAndWatch follows objects whose present state is all that matters. It calls changed with each
// listed object, then listed with the list's resourceVersion, then changed with each later change.
// It always ends with an error, after which the caller must start again from a new list.
func (c *Client) ListAndWatch(
	ctx context.Context, t Target, silence time.Duration, changed func(Event) error, listed func(version string) error,
) error {
	version, err := c.List(ctx, t, func(item []byte) error {
		identity, err := manifest.Identify(item)
		if err != nil {
			return err
		}
		return changed(Event{Type: watch.Added, Identity: identity, Object: item})
	})
	if err == nil {
		err = listed(version)
	}
	for err == nil {
		opened := time.Now()
		err = c.Watch(ctx, t, WatchOptions{After: version, Lifetime: 30 * time.Minute, Silence: silence}, func(event Event) error {
			version = event.Identity.ResourceVersion
			if event.Type == watch.Bookmark {
				return nil
			}
			return changed(event)
		})
		if err == nil || errors.Is(err, ErrHung) {
			// A server that ends each watch at once must not be asked in a tight loop.
			wake.Sleep(ctx, time.Second-time.Since(opened), nil)
			err = c.checkNotRestored(ctx, t, version)
		}
	}
	return err
}

// checkNotRestored fails if the cluster is behind a version that it has shown. That happens
// when etcd is restored, and a watch from such a version gives no error: it just stays silent.
func (c *Client) checkNotRestored(ctx context.Context, t Target, seen string) error {
	present, err := c.Version(ctx, t)
	if err == nil && After(seen, present) {
		return errRestored
	}
	return err
}

// Mirror keeps a map of objects by name equal to the cluster.
type Mirror struct {
	// Listed is called after each complete list with the names in it, and Changed before that for each of them.
	Listed  func(names map[string]bool)
	Changed func(Event)
}

// Follow is [Client.ListAndWatch] for a [Mirror].
func (c *Client) Follow(ctx context.Context, t Target, silence time.Duration, mirror Mirror) error {
	names := map[string]bool{}
	return c.ListAndWatch(ctx, t, silence, func(event Event) error {
		if names != nil {
			names[event.Identity.Name] = true
		}
		mirror.Changed(event)
		return nil
	}, func(string) error {
		mirror.Listed(names)
		names = nil
		return nil
	})
}
