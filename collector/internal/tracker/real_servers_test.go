package tracker_test

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/decklog/decklog/collector/internal/kube"
	"github.com/decklog/decklog/collector/internal/versions"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
)

// These tests check the claims of the models that could be wrong.

func TestTheAPIServerBehavesAsModelled(t *testing.T) {
	t.Parallel()
	plane := testenv.NewControlPlane(t, testenv.Options{})
	client, err := kube.New(plane.Config)
	testenv.Must(t, err)
	target := func(kind string) kube.Target {
		return kube.Target{Resource: schema.GroupVersionResource{Version: "v1", Resource: kind}}
	}
	present := func(kind string) string {
		version, err := client.Version(t.Context(), target(kind))
		testenv.Must(t, err)
		return version
	}
	probe := func(kind, after string) (bookmark string, err error) {
		options := kube.WatchOptions{After: after, Lifetime: 3 * time.Second, Silence: testenv.Patience}
		err = client.Watch(t.Context(), target(kind), options, func(event kube.Event) error {
			if event.Type == apiwatch.Bookmark {
				bookmark = event.Identity.ResourceVersion
			}
			return nil
		})
		return bookmark, err
	}
	before := present(configmaps)
	plane.CreateNamespace(t, "another-kind", nil, nil)

	t.Run("an idle kind's probe gets a bookmark at the version that was just asked for", func(t *testing.T) {
		asked := present(configmaps)
		if !versions.After(asked, before) {
			t.Fatalf("a write to another kind left the version at %s", asked)
		}
		// A busy machine can miss the short time in which the bookmark is due.
		testenv.Eventually(t, func() error {
			bookmark, err := probe(configmaps, before)
			if bookmark != "" && !versions.Reached(bookmark, asked) {
				t.Errorf("the bookmark %s is before %s", bookmark, asked)
			}
			if err == nil && bookmark == "" {
				return errors.New("no bookmark")
			}
			return err
		})
	})
	t.Run("Events get no bookmark", func(t *testing.T) {
		if bookmark, err := probe(events, before); bookmark != "" || err != nil {
			t.Errorf("got %q, %v", bookmark, err)
		}
	})
	t.Run("a watch from the future is silent", func(t *testing.T) {
		if _, err := probe(configmaps, strconv.Itoa(number(before)+100_000)); err != nil {
			t.Error(err)
		}
	})
	t.Run("a restart expires the versions of a cached kind alone", func(t *testing.T) {
		plane.APIServer().Kill()
		testenv.Must(t, plane.StartAPIServer(t.Context()))
		var cacheStart string
		testenv.Eventually(t, func() error {
			_, err := probe(configmaps, before)
			if !kube.IsExpired(err) {
				return errors.Join(errors.New("not expired"), err)
			}
			cacheStart = kube.CacheStart(err)
			return nil
		})
		if _, err := probe(configmaps, cacheStart); err != nil || !versions.After(cacheStart, before) {
			t.Errorf("a watch from %q, which the 410 names: %v", cacheStart, err)
		}
		_, err := probe(events, before)
		testenv.Must(t, err)
	})
	t.Run("an exact list reads any revision, also after the restart, until etcd is compacted", func(t *testing.T) {
		exact := target(namespaces)
		exact.Exact = before
		version, err := client.List(t.Context(), exact, func(item []byte) error {
			if bytes.Contains(item, []byte("another-kind")) {
				return errors.New("it has a later object")
			}
			return nil
		})
		if version != before || err != nil {
			t.Errorf("got the version %s, want %s: %v", version, before, err)
		}
		testenv.Must(t, plane.CompactEtcd(t.Context()))
		if _, err := client.Version(t.Context(), exact); !kube.IsExpired(err) {
			t.Errorf("after a compaction: %v", err)
		}
	})
}

func TestJetStreamBehavesAsModelled(t *testing.T) {
	t.Parallel()
	server := testenv.NewNATS(t)
	js := server.Connect(t)
	stream, err := streams.OpenLog(t.Context(), js, log)
	testenv.Must(t, err)
	write := func(subject string, expected uint64) (uint64, error) {
		return stream.AppendMsg(t.Context(), &nats.Msg{Subject: log.Recording(subject), Data: make([]byte, 1000)}, expected)
	}
	expect := func(subject string, expected, want uint64, wantErr error) {
		t.Helper()
		if got, err := write(subject, expected); got != want || !errors.Is(err, wantErr) {
			t.Errorf("%s after %d: got %d, %v; want %d, %v", subject, expected, got, err, want, wantErr)
		}
	}
	expect("a", 0, 1, nil)
	expect("b", 0, 2, nil)
	expect("a", 0, 0, streams.ErrMoved)
	expect("a", 2, 0, streams.ErrMoved)
	expect("a", 1, 3, nil)

	// After a lost tail, sequences are given out again, and a write that builds on a lost record is refused.
	earlier := t.TempDir()
	server.Stop()
	testenv.Must(t, os.CopyFS(earlier, os.DirFS(server.StoreDir)))
	server.Start(t)
	stream, err = streams.OpenLog(t.Context(), server.Connect(t), log)
	testenv.Must(t, err)
	expect("a", 3, 4, nil)
	server.Kill()
	testenv.Must(t, errors.Join(os.RemoveAll(server.StoreDir), os.CopyFS(server.StoreDir, os.DirFS(earlier))))
	server.Start(t)
	js = server.Connect(t)
	stream, err = streams.OpenLog(t.Context(), js, log)
	testenv.Must(t, err)
	expect("a", 4, 0, streams.ErrMoved)
	expect("b", 2, 4, nil)

	// A full stream refuses the write, and keeps what it has.
	config := stream.CachedInfo().Config
	config.MaxBytes = int64(stream.CachedInfo().State.Bytes) + 1500
	_, err = js.UpdateStream(t.Context(), config)
	testenv.Must(t, err)
	expect("a", 3, 0, streams.ErrFull)
}
