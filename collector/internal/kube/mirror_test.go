package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// The server is a stand-in, because restoring a real etcd also breaks the connection,
// which ends a watch anyway. Behind a load balancer, the watch may only end or fall silent.
func TestFollowResumesUntilEtcdIsRestored(t *testing.T) {
	for _, ending := range []string{"closed", "silent"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			var present atomic.Int32
			present.Store(10)
			client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
				const object = `{"metadata":{"name":%q,"resourceVersion":"%d"}}`
				switch r.URL.Query().Get("resourceVersion") {
				case "":
					fmt.Fprintf(w, `{"metadata":{"resourceVersion":"%d"},"items":[`+object+`]}`, present.Load(), "listed", 3)
					return
				case "10":
					present.Store(12)
					fmt.Fprintf(w, `{"type":"ADDED","object":`+object+"}\n", "watched", 11)
					fmt.Fprintf(w, `{"type":"BOOKMARK","object":`+object+"}\n", "", 12)
				case "12":
					present.Store(11)
					fmt.Fprintf(w, `{"type":"DELETED","object":`+object+"}\n", "watched", 12)
				}
				if ending == "silent" {
					w.(http.Flusher).Flush()
					<-r.Context().Done()
				}
			})
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			var seen []string
			target := Target{Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}}
			err := client.Follow(ctx, target, time.Second, Mirror{
				Listed:  func(names map[string]bool) { seen = append(seen, fmt.Sprint(slices.Sorted(maps.Keys(names)))) },
				Changed: func(event Event) { seen = append(seen, string(event.Type)+" "+event.Identity.Name) },
			})
			if !errors.Is(err, errRestored) || !slices.Equal(seen, []string{"ADDED listed", "[listed]", "ADDED watched", "DELETED watched"}) {
				t.Errorf("it ended with %v after %q", err, seen)
			}
		})
	}
}
