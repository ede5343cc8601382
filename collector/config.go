package collector

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/collector/internal/worker"
	"github.com/decklog/decklog/subjects"
)

// Config is what a [Collector] needs. The zero value of each option is its default.
type Config struct {
	Kube *rest.Config
	// JetStream's connection should reconnect for ever, and buffer nothing meanwhile.
	JetStream jetstream.JetStream
	Cluster   string
	// KeyFile names the key that digests Secret values and signs seals. Without it there are neither.
	KeyFile string
	// Version is shown in heartbeats.
	Version string
	Log     zerolog.Logger
	Metrics prometheus.Registerer

	Options
}

// Options choose what is recorded. Types are spelled as kubectl takes them, or as globs.
type Options struct {
	// NoLog and NoSyncFeed each leave out one of the collector's two jobs.
	NoLog, NoSyncFeed bool

	// Namespaces, if set, are the only ones recorded, and no cluster-wide rights are needed.
	Namespaces []string
	// NamespaceSelector and AllNamespaces add to the namespaces that opt in themselves.
	NamespaceSelector string
	AllNamespaces     bool

	// Include, if set, names the only types recorded. Exclude wins over it.
	Include, Exclude []string
	// ClusterScoped names the types without a namespace that are recorded too. Exclude wins over it.
	ClusterScoped []string
	// Events records Kubernetes Events, and KeepHeartbeats updates that only renew a Lease or show a Node to be alive.
	Events, KeepHeartbeats bool
	KeepManagedFields      bool
	// Redact lists TYPE:PATH fields to digest. The log keeps them, and every collector then applies them.
	Redact []string
	// HarmlessAnnotations adds to the keys whose values are kept on redacted kinds, as far as the log's rules allow.
	HarmlessAnnotations []string

	// WatchSilence is how long a watch may say nothing before it is opened again. The default is 75 s.
	WatchSilence time.Duration
	// NoHealing declares a gap where changes could be recovered from etcd's history.
	NoHealing bool
	// HealRate is the most requests a second that recovering them may take. The default is 200.
	HealRate int
}

// Validate returns the first mistake in the options, with its remedy.
func (o Options) Validate() error {
	_, err := o.parse()
	return err
}

// role is the same for collectors that have the same duties.
func (o Options) role() string {
	duties := fmt.Append(nil, o.NoLog, o.NoSyncFeed, o.Events, words(o.Namespaces), words(o.Include), words(o.Exclude))
	sum := sha256.Sum256(append(duties, strings.Join(words(o.ClusterScoped), ",")...))
	return hex.EncodeToString(sum[:8])
}

// selection is Options, parsed.
type selection struct {
	optIn            worker.OptIn
	include, exclude []catalog.Pattern
	clusterScoped    []catalog.Pattern
	redactions       []redactedField
}

func (o Options) parse() (selection, error) {
	s := selection{optIn: worker.OptIn{All: o.AllNamespaces, Named: slices.Compact(slices.Sorted(slices.Values(words(o.Namespaces))))}}
	var err error
	switch {
	case o.NoLog && o.NoSyncFeed:
		return s, errors.New("with neither the log nor the sync feed there is nothing to do: turn on --log or --sync-feed")
	case len(s.optIn.Named) > 0 && (o.AllNamespaces || o.NamespaceSelector != ""):
		return s, errors.New("--namespaces records only the namespaces named: leave out --all-namespaces and --namespace-selector")
	case o.HealRate < 0:
		return s, errors.New("--heal-rate must be a number of requests a second; to turn healing off, use --heal=false")
	case o.WatchSilence != 0 && o.WatchSilence < time.Second:
		return s, errors.New("--watch-silence must be at least 1s")
	}
	for _, name := range s.optIn.Named {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return s, fmt.Errorf("--namespaces: %q is not a namespace name; for patterns use --namespace-selector or --all-namespaces", name)
		}
	}
	if strings.TrimSpace(o.NamespaceSelector) != "" {
		if s.optIn.Selector, err = labels.Parse(o.NamespaceSelector); err != nil {
			return s, fmt.Errorf("--namespace-selector: %w; write it as for kubectl -l, such as 'env in (prod,staging)'", err)
		}
	}
	if s.include, err = parsePatterns("--include", o.Include); err != nil {
		return s, err
	}
	if s.exclude, err = parsePatterns("--exclude", o.Exclude); err != nil {
		return s, err
	}
	if s.clusterScoped, err = parsePatterns("--cluster-scoped", o.ClusterScoped); err != nil {
		return s, err
	}
	if s.redactions, err = parseRedactedFields(o.Redact); err != nil {
		return s, fmt.Errorf("--redact: %w", err)
	}
	return s, nil
}

// words splits lists that were typed with spaces as well as commas.
func words(list []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(list, " "), ",", " "))
}

func parsePatterns(flag string, texts []string) (patterns []catalog.Pattern, err error) {
	for _, text := range words(texts) {
		pattern, err := catalog.ParsePattern(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

// scopes returns the namespaces that are watched one by one, or "" for the whole cluster.
func (s selection) scopes() []string {
	if len(s.optIn.Named) > 0 {
		return s.optIn.Named
	}
	return []string{""}
}

var (
	namespaceKind = subjects.NamespaceObject("").Kind
	nodeKind      = subjects.Kind{Resource: "nodes"}
	eventKind     = subjects.Kind{Resource: "events"}
	eventAlias    = subjects.Kind{Group: "events.k8s.io", Resource: "events"}
	leaseKind     = subjects.Kind{Group: "coordination.k8s.io", Resource: "leases"}
)
