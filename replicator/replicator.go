// Package replicator keeps copies of Secrets and ConfigMaps in the namespaces
// and clusters that their annotations name.
//
// It opens no watch and keeps no value. The collector's sync feed tells it where
// to look, and the API server tells it what is true:
//
//  1. Every replica reads the whole feed into a view, and takes its share of
//     the same messages from one durable consumer.
//  2. A message is work only if the view, with that message in it, shows that
//     a copy is wrong. So the message about its own write costs no request.
//  3. A reconciliation reads the source, plans against the view, and then plans
//     again against live namespaces and copies wherever the view called for a write.
//  4. Writes carry preconditions, so reconciliations may overlap, within a
//     replica and between replicas.
package replicator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/rest"

	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/replicator/internal/apiclient"
	"github.com/decklog/decklog/replicator/internal/generator"
	"github.com/decklog/decklog/replicator/internal/policy"
	"github.com/decklog/decklog/subjects"
)

// Rules say who may send what to whom. Lists of namespaces take globs.
// The zero value protects no namespace, not even kube-system: start from [DefaultRules].
type Rules struct {
	// SourceNamespaces are the only ones where sources may live. If it is empty, any may.
	SourceNamespaces []string
	// ProtectedNamespaces receive only from a namespace that SourceNamespaces or their accept-from names.
	ProtectedNamespaces []string
	// RequireConsent makes accept-from mandatory on every receiving namespace.
	RequireConsent bool
	// DeletionPolicy is "Delete", the default, or "Retain", for sources that state none.
	DeletionPolicy string
	// StripMetadata adds to the labels and annotations that copies do not take. A final "*" makes a prefix.
	StripMetadata []string
	// KubedClusterName is what kubed was given as --cluster-name.
	KubedClusterName string
	// Dialects are the other tools whose annotations are obeyed: "reflector" and "mittwald". Stop those tools first.
	Dialects []string
}

// DefaultRules returns those of the decklog command. They protect kube-system, argocd, flux-system
// and the caller's own namespace, which is $POD_NAMESPACE, else the pod's, else decklog.
func DefaultRules() Rules {
	mounted, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace") // There is none outside a pod.
	own := cmp.Or(os.Getenv("POD_NAMESPACE"), strings.TrimSpace(string(mounted)), "decklog")
	return Rules{ProtectedNamespaces: []string{"kube-system", "argocd", "flux-system", own}, DeletionPolicy: string(policy.Delete)}
}

// Validate reports a setting that cannot be used.
func (r Rules) Validate() error {
	_, err := r.compile()
	return err
}

func (r Rules) compile() (*policy.Rules, error) {
	rules := &policy.Rules{RequireConsent: r.RequireConsent, KubedCluster: r.KubedClusterName}
	rules.Strip = strings.Fields(strings.Join(r.StripMetadata, " "))
	var err error
	if text := strings.Join(r.SourceNamespaces, " "); strings.TrimSpace(text) != "" {
		rules.Sources = new(policy.Globs)
		if *rules.Sources, err = policy.ParseGlobs(text); err != nil {
			return nil, fmt.Errorf("source namespaces: %w", err)
		}
	}
	if rules.Protected, err = policy.ParseGlobs(strings.Join(r.ProtectedNamespaces, " ")); err != nil {
		return nil, fmt.Errorf("protected namespaces: %w", err)
	}
	if rules.Dialects, err = policy.ParseDialects(strings.Join(r.Dialects, " ")); err != nil {
		return nil, err
	}
	rules.Deletion, err = policy.ParseDeletion(cmp.Or(r.DeletionPolicy, string(policy.Delete)))
	return rules, err
}

// Context is another cluster that sources can name in kubed's sync-contexts.
type Context struct {
	Kube *rest.Config
	// Namespace receives the copies. If it is empty, each goes to a namespace named as its source's.
	Namespace string
}

// Config is what a [Replicator] needs.
type Config struct {
	Kube      *rest.Config
	JetStream jetstream.JetStream
	// Cluster is the name that picks the sync feed.
	Cluster  string
	Rules    Rules
	Contexts map[string]Context
	// SweepInterval is how often every source is looked at. The default is ten minutes.
	SweepInterval time.Duration
	Log           zerolog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Replicator is the service. Any number can run at once.
type Replicator struct {
	js            jetstream.JetStream
	feed          subjects.Sync
	rules         *policy.Rules
	sweepInterval time.Duration
	log           zerolog.Logger

	local      *apiclient.Cluster
	remotes    map[string]*remote
	generators *generator.Controller
	view       *view
	attempts   *attempts
	events     *events
	metrics    metrics
	// lag counts the messages of the feed that no replica has finished with.
	lag atomic.Uint64
	// badMessages has, as keys, the sources about which a bad feed message is yet to be reported.
	badMessages sync.Map
	// unreadGenerators has, as keys, the generated Secrets that wait because generators cannot be listed.
	unreadGenerators sync.Map
	// fresh takes new work and retries takes what failed, so that a target that hangs delays no other.
	fresh, retries *queue
	// slowWrites bounds the memory of the writes that go on after their reconciliation has ended.
	slowWrites *semaphore.Weighted

	// feedReader and apiChecker run the two jobs that decide whether the replicator is ready.
	feedReader, apiChecker *retry.Supervisor
}

// New checks config. It connects to nothing.
func New(config Config) (*Replicator, error) {
	rules, err := config.Rules.compile()
	if err = errors.Join(err, subjects.CheckCluster(config.Cluster)); err != nil {
		return nil, err
	}
	r := &Replicator{
		js: config.JetStream, feed: subjects.Sync(config.Cluster), rules: rules, log: config.Log,
		sweepInterval: cmp.Or(config.SweepInterval, 10*time.Minute), view: newView(rules), attempts: newAttempts(),
		slowWrites: semaphore.NewWeighted(slowWriteBytes),
	}
	if r.local, err = apiclient.New(config.Kube); err != nil {
		return nil, err
	}
	r.generators = generator.New(r.local, config.Log)
	if r.remotes, err = newRemotes(config.Contexts); err != nil {
		return nil, err
	}
	r.fresh, r.retries, r.events = newQueue(), newQueue(), newEvents(r.local, r.log)
	for _, remote := range r.remotes {
		remote.queue, remote.sweeps = newQueue(), newQueue()
	}
	if r.metrics, err = r.newMetrics(config.Metrics); err != nil {
		return nil, err
	}
	r.feedReader = r.newSupervisor("the sync feed has not been read yet")
	r.apiChecker = r.newSupervisor("the API server has not answered yet")
	return r, nil
}

// Run replicates until ctx ends. It waits for NATS and the API server, and may be called once.
func (r *Replicator) Run(ctx context.Context) error {
	answering, err := checkup.ServeReplicator(r.js.Conn(), r.feed, r.describe)
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", checkup.ReplicatorSubject(r.feed), err)
	}
	defer func() { _ = answering.Unsubscribe() }() // It fails only on a closed connection.
	var group sync.WaitGroup
	group.Go(func() { r.events.run(ctx) })
	group.Go(func() { r.fresh.run(ctx, 4, r.reconcileAll) })
	group.Go(func() { r.retries.run(ctx, 4, r.reconcileFailed) })
	for _, remote := range r.remotes {
		group.Go(func() { r.runRemote(ctx, remote) })
	}
	group.Go(func() { _ = r.apiChecker.Run(ctx, r.checkAPIServer) }) // None of its errors is final.
	defer group.Wait()
	return r.feedReader.Run(ctx, func(ctx context.Context) error {
		return natsconn.WhileConnected(ctx, r.js.Conn(), errors.New("the connection to NATS was lost"), r.follow)
	})
}

// Ready returns why the replicator cannot do its job, or nil.
func (r *Replicator) Ready() error { return errors.Join(r.feedReader.Err(), r.apiChecker.Err()) }

func (r *Replicator) newSupervisor(notStarted string) *retry.Supervisor {
	s := &retry.Supervisor{MaxPause: 500 * time.Millisecond, Log: func(err error) { r.log.Warn().Err(err).Msg("replication is waiting") }}
	s.Set(errors.New(notStarted))
	return s
}

// checkAPIServer returns once the API server fails to answer.
func (r *Replicator) checkAPIServer(ctx context.Context) error {
	for ctx.Err() == nil {
		if _, err := r.local.Identity(ctx); err != nil {
			return fmt.Errorf("cannot read namespaces: %w; check that the API server is up and that the replicator may get and list them", err)
		}
		if r.apiChecker.Err() != nil {
			r.apiChecker.Set(nil)
			if err := r.generators.CheckInstalled(ctx); err != nil && ctx.Err() == nil {
				r.log.Info().Msg(err.Error())
			}
		}
		wake.Sleep(ctx, 30*time.Second, nil)
	}
	return ctx.Err()
}
