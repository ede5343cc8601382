package replicator_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

func TestTheSyncFeedFollowsTheClusterAndIsRebuiltFromIt(t *testing.T) {
	const value = "feed-test-value"
	s, names := newIdleStack(t), subjects.Sync("default")
	js, namespace := s.nats.Connect(t), s.namespace(t)
	create := func(name, annotation string) {
		s.createSecret(t, namespace, name, value, pairs{annotation: "", "note": value})
	}
	// await takes the wanted state of each Secret: live, gone or absent.
	await := func(want pairs) {
		t.Helper()
		testenv.Eventually(t, func() error {
			stream, err := js.Stream(t.Context(), names.Stream())
			if err != nil {
				return err
			}
			for name, state := range want {
				got := "absent"
				subject := names.Object(subjects.Object{Namespace: namespace, Kind: feed.Secrets.Resource(), Name: name})
				if msg, err := stream.GetLastMsgForSubject(t.Context(), subject); err == nil {
					entry, err := feed.Decode(names, subject, msg.Data)
					testenv.Must(t, err)
					got = map[bool]string{false: "live", true: "gone"}[entry.Gone]
					if body := string(msg.Data); strings.Contains(body, value) ||
						strings.Contains(body, base64.StdEncoding.EncodeToString([]byte(value))) {
						t.Fatalf("a value is in %s", body)
					}
				}
				if got != state {
					return fmt.Errorf("%s is %s, want %s", name, got, state)
				}
			}
			return nil
		})
	}

	const marker = "decklog.io/allow-generators"
	create("a-unrelated", "other")
	for _, name := range []string{"kept", "deleted", "unmarked", "deleted-unseen"} {
		create(name, marker)
	}
	s.startCollector(t)
	await(pairs{"kept": "live", "unmarked": "live", "a-unrelated": "absent"})

	s.deleteSecret(t, namespace, "deleted")
	s.patchSecret(t, namespace, "unmarked", `{"metadata":{"annotations":null}}`)
	await(pairs{"deleted": "gone", "unmarked": "gone", "deleted-unseen": "live"})

	if status := s.collector.Stop(); status != 0 {
		t.Errorf("the collector ended with status %d", status)
	}
	s.deleteSecret(t, namespace, "deleted-unseen")
	s.startCollector(t)
	await(pairs{"deleted-unseen": "gone", "kept": "live"})

	s.nats.Kill()
	create("during-outage", marker)
	s.nats.Start(t)
	await(pairs{"during-outage": "live"})

	stream, err := js.Stream(t.Context(), names.Stream())
	testenv.Must(t, err)
	testenv.Must(t, stream.Purge(t.Context()))
	await(pairs{"kept": "live", "deleted": "absent"})
	testenv.Must(t, js.DeleteStream(t.Context(), names.Stream()))
	await(pairs{"kept": "live", "during-outage": "live", "a-unrelated": "absent"})
}
