// Package clusters lists the logs that share a NATS server, and tells which of them is a kube context's.
package clusters

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/history"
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

// identity is the note with which a collector ties a log to its cluster.
type identity struct {
	// Namespaces maps names to uids.
	Namespaces map[string]string `json:"namespaces"`
	// Authority is the SHA-256 of the API server's CA bundle.
	Authority string `json:"authority"`
}

// patience bounds the wait for an API server, since the log must stay readable when the cluster is gone.
const patience = 2 * time.Second

// Compare matches logs, by their clusters' names, against a kube context. It
// calls the API server only if the context's CA does not single out one of them.
func Compare(ctx context.Context, stream history.Stream, names []string, kube *rest.Config) map[string]Match {
	identities, matches := map[string]identity{}, map[string]Match{}
	authority := authorityOf(kube)
	var sameAuthority []string
	for _, stream.Cluster = range names {
		log := history.Log{Source: stream}
		for r, err := range log.Records(ctx, history.Scan{Filter: stream.Log().Identity(), Latest: true}) {
			if id, damage := record.Note[identity](r); err == nil && damage == nil {
				identities[stream.Cluster], matches[stream.Cluster] = id, Unconfirmed
			}
		}
		if authority != "" && identities[stream.Cluster].Authority == authority {
			sameAuthority = append(sameAuthority, stream.Cluster)
		}
	}
	if len(sameAuthority) == 1 {
		matches[sameAuthority[0]] = Same
		return matches
	}
	asking, cancel := context.WithTimeout(ctx, patience)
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

func authorityOf(kube *rest.Config) string {
	bundle := kube.CAData
	if len(bundle) == 0 {
		bundle, _ = os.ReadFile(kube.CAFile) // A cluster with a public certificate has none.
	}
	if len(bundle) == 0 {
		return ""
	}
	sum := sha256.Sum256(bundle)
	return hex.EncodeToString(sum[:])
}

// namespaceUIDs returns those of the identities' namespaces that the API server shows.
func namespaceUIDs(ctx context.Context, kube *rest.Config, identities map[string]identity) map[string]string {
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
