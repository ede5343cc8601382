// Package clusters lists the logs that share a NATS server, and tells which of them is a kube context's.
package clusters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/identity"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// List returns the names of the clusters that have a log, in order. The error wraps [history.ErrDenied] if the login may not ask.
func List(ctx context.Context, js jetstream.JetStream) ([]string, error) {
	reader := streams.Reader{JetStream: js, Timeout: 10 * time.Second}
	names, err := streams.Request(ctx, reader, "STREAM.NAMES", func(ctx context.Context) (names []string, err error) {
		lister := js.StreamNames(ctx)
		for stream := range lister.Name() {
			if name, isLog := strings.CutPrefix(stream, subjects.Log("").Stream()); isLog && subjects.CheckCluster(name) == nil {
				names = append(names, name)
			}
		}
		return names, lister.Err()
	})
	if errors.Is(err, history.ErrDenied) {
		return nil, fmt.Errorf("%w: listing clusters takes the right to publish to $JS.API.STREAM.NAMES", history.ErrDenied)
	}
	slices.Sort(names)
	return names, err
}

// Match says whether a log is that of a kube context's cluster.
type Match int

// The matches.
const (
	// Unclaimed means that the log does not say whose it is, or that the login may not read that.
	Unclaimed Match = iota
	// Unconfirmed means that the API server could not be asked.
	Unconfirmed
	Same
	Other
)

// These bound the wait for an API server, since the log must stay readable when the cluster is gone.
const (
	patience = 2 * time.Second
	// shortPatience is for an answer that is likely to confirm what the CA says.
	shortPatience = 500 * time.Millisecond
)

// Compare matches logs, by their clusters' names, against a kube context. The uid of kube-system decides, since clusters
// can share a CA, as minikube's do. If the API server does not tell that uid, a CA that singles out one log decides.
func Compare(ctx context.Context, stream history.Stream, names []string, kube *rest.Config) map[string]Match {
	identities, matches := map[string]identity.Cluster{}, map[string]Match{}
	authority := identity.Authority(kube.CAData, kube.CAFile)
	var sameAuthority []string
	for _, stream.Cluster = range names {
		log := history.Log{Source: stream}
		for r, err := range log.Records(ctx, history.Scan{Filter: stream.Log().Identity(), Latest: true}) {
			if id, damage := record.Note[identity.Cluster](r); err == nil && damage == nil {
				identities[stream.Cluster], matches[stream.Cluster] = id, Unconfirmed
			}
		}
		if authority != "" && identities[stream.Cluster].Authority == authority {
			sameAuthority = append(sameAuthority, stream.Cluster)
		}
	}
	wait := patience
	if len(sameAuthority) == 1 {
		matches[sameAuthority[0]], wait = Same, shortPatience
		// A credential plugin is slow, and may open a browser. The clouds that use one give each cluster its own CA.
		if kube.ExecProvider != nil {
			return matches
		}
	}
	asking, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	// A kubeconfig's credential plugin does not stop when a context ends.
	answer := make(chan map[string]string, 1)
	go func() { answer <- namespaceUIDs(asking, kube, identities) }()
	var uids map[string]string
	select {
	case uids = <-answer:
	case <-asking.Done():
	}
	for name, id := range identities {
		for namespace, uid := range id.Namespaces {
			switch live := uids[namespace]; {
			case live == "":
			case live == uid:
				matches[name] = Same
			// Any other namespace may have been made again.
			case namespace == metav1.NamespaceSystem:
				matches[name] = Other
			}
		}
	}
	return matches
}

// namespaceUIDs returns those of the identities' namespaces that the API server shows.
func namespaceUIDs(ctx context.Context, kube *rest.Config, identities map[string]identity.Cluster) map[string]string {
	client, err := metadata.NewForConfig(kube)
	if err != nil {
		return nil
	}
	uids := map[string]string{}
	for _, id := range identities {
		for name := range id.Namespaces {
			if _, asked := uids[name]; asked {
				continue
			}
			uids[name] = ""
			if found, err := client.Resource(corev1.SchemeGroupVersion.WithResource("namespaces")).Get(ctx, name,
				metav1.GetOptions{}); err == nil {
				uids[name] = string(found.UID)
			}
		}
	}
	return uids
}
