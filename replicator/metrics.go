package replicator

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const metricPrefix = "decklog_replicator_"

type metrics struct {
	restored, badMessages prometheus.Counter
	writes                *prometheus.CounterVec
}

// newMetrics takes a registry that may be nil.
func (r *Replicator) newMetrics(registry prometheus.Registerer) (metrics, error) {
	if registry != nil {
		if err := registry.Register(prometheus.CollectorFunc(r.collectCopies)); err != nil {
			return metrics{}, fmt.Errorf("register the replicator's metrics: %w", err)
		}
	}
	factory := promauto.With(registry)
	opts := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: metricPrefix + name, Help: help}
	}
	return metrics{
		restored:    factory.NewCounter(opts("copies_restored_total", "Copies written again after someone changed or deleted them.")),
		badMessages: factory.NewCounter(opts("bad_messages_total", "Messages of the sync feed that could not be read.")),
		writes:      factory.NewCounterVec(opts("writes_total", "Writes of copies, by action."), []string{"action"}),
	}, nil
}

// collectCopies counts at each scrape, so that every replica reports the whole cluster and not its share of the work.
func (r *Replicator) collectCopies(out chan<- prometheus.Metric) {
	gauge := func(name string, count int, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(metricPrefix+name, help, nil, nil), prometheus.GaugeValue, float64(count))
	}
	copies := r.view.count()
	failing := r.attempts.count(copies.conflicts)
	gauge("consumer_lag", int(r.lag.Load()), "Messages of the sync feed that no replica has finished with.")
	gauge("copies_wanted", copies.wanted, "Copies that should exist in this cluster, and those of paused sources.")
	gauge("copies_in_sync", copies.inSync, "Copies that the sync feed shows to be as they should be.")
	gauge("copies_in_conflict", len(copies.conflicts), "Wanted copies whose place someone else holds or keeps changing.")
	gauge("copies_failing", failing, "Copies that the API server refused to write or delete.")
}
