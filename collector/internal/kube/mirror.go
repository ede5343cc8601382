package kube

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/internal/core/manifest"
)

// Mirror follows a kind whose present state is all that matters. Unlike the
// log's watches it starts from a list, and so can miss what lies in between.
type Mirror struct {
	// Listed is called after each complete list with the names in it, and Changed before that for each of them.
	Listed  func(names map[string]bool)
	Changed func(Event)
}

// Follow lists once and then watches, until ctx ends or the watch cannot be resumed.
func (c *Client) Follow(ctx context.Context, t Target, silence time.Duration, mirror Mirror) error {
	names := map[string]bool{}
	version, err := c.List(ctx, t, func(item []byte) error {
		identity, err := manifest.Identify(item)
		if err == nil {
			names[identity.Name] = true
			mirror.Changed(Event{Type: watch.Added, Identity: identity, Object: item})
		}
		return err
	})
	if err != nil {
		return err
	}
	mirror.Listed(names)
	for {
		opened := time.Now()
		err := c.Watch(ctx, t, WatchOptions{After: version, Lifetime: 30 * time.Minute, Silence: silence}, func(event Event) error {
			if version = event.Identity.ResourceVersion; event.Type != watch.Bookmark {
				mirror.Changed(event)
			}
			return nil
		})
		if err != nil && !errors.Is(err, ErrHung) {
			return err
		}
		if time.Since(opened) < time.Second {
			return errors.New("the API server ended a watch at once")
		}
	}
}
