package collector

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/internal/core/identity"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// contradicts reports whether two identities are of different clusters. Without
// kube-system on both sides, any one agreement will do, since namespaces are
// recreated and authorities rotated.
func contradicts(id, other identity.Cluster) bool {
	if ours, theirs := id.Namespaces[metav1.NamespaceSystem], other.Namespaces[metav1.NamespaceSystem]; ours != "" && theirs != "" {
		return ours != theirs
	}
	pairs := [][2]string{{id.Authority, other.Authority}}
	for name, uid := range id.Namespaces {
		pairs = append(pairs, [2]string{uid, other.Namespaces[name]})
	}
	differ := false
	for _, pair := range pairs {
		if pair[0] != "" && pair[0] == pair[1] {
			return false
		}
		differ = differ || pair[0] != "" && pair[1] != ""
	}
	return differ
}

type otherClusterError struct{ stream string }

func (e otherClusterError) Error() string {
	return fmt.Sprintf("stream %s belongs to another cluster, so nothing was written to it: give this cluster its own --cluster-name, or check --kubeconfig and --context", e.stream)
}

func (c *Collector) identify(ctx context.Context) (identity.Cluster, error) {
	id := identity.Cluster{Namespaces: map[string]string{}, Authority: identity.Authority(c.config.Kube.CAData, c.config.Kube.CAFile)}
	for _, name := range append([]string{metav1.NamespaceSystem}, c.selection.optIn.Named...) {
		namespace, err := c.kube.Namespace(ctx, name)
		switch {
		case err == nil:
			id.Namespaces[name] = manifest.Text(namespace, "metadata", "uid")
		case !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err):
			return id, err
		}
		if id.Namespaces[metav1.NamespaceSystem] != "" {
			break
		}
	}
	return id, nil
}

// claim ties a stream to this cluster, or fails if it is another's. It writes
// the claim again if it has learned more, or if the claim is older than refreshBefore.
func (c *Collector) claim(ctx context.Context, stream *streams.Stream, subject string, refreshBefore time.Time) error {
	ours, err := c.identify(ctx)
	if err != nil {
		return err
	}
	var conflict error
	err = store.Retry(ctx, func() error {
		last, err := stream.Last(ctx, subject)
		if err != nil {
			return err
		}
		var expected uint64
		merged := identity.Cluster{Namespaces: map[string]string{}}
		if last != nil {
			if expected = last.Sequence; json.Unmarshal(last.Data, &merged) != nil || contradicts(ours, merged) {
				conflict = otherClusterError{stream.CachedInfo().Config.Name}
				return nil
			}
		}
		known := maps.Clone(merged.Namespaces)
		maps.Copy(merged.Namespaces, ours.Namespaces)
		if last != nil && maps.Equal(known, merged.Namespaces) && !last.Time.Before(refreshBefore) {
			return nil
		}
		merged.Authority = cmp.Or(ours.Authority, merged.Authority)
		note, err := record.NewNote(subjects.Log(c.config.Cluster).Identity(), record.IdentityNote, time.Now(), merged)
		if err == nil {
			_, err = stream.AppendMsg(ctx, &nats.Msg{Subject: subject, Header: note.Header(), Data: note.Data}, expected)
		}
		return err
	})
	return cmp.Or(conflict, err)
}
