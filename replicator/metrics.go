package replicator

import "github.com/prometheus/client_golang/prometheus"

// metrics counts copies when it is scraped, so that every replica reports the whole cluster and not its share of the work.
type metrics struct {
	view     *view
	attempts *attempts

	wanted, inSync, inConflict, failing *prometheus.Desc
	restored, badMessages               prometheus.Counter
	writes                              *prometheus.CounterVec
	lag                                 prometheus.Gauge
}

func newMetrics(view *view, attempts *attempts) *metrics {
	const prefix = "decklog_replicator_"
	gauge := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(prefix+name, help, nil, nil) }
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: prefix + name, Help: help}
	}
	return &metrics{
		view: view, attempts: attempts,
		wanted:      gauge("copies_wanted", "Copies that should exist in this cluster."),
		inSync:      gauge("copies_in_sync", "Copies that the sync feed shows to be as they should be."),
		inConflict:  gauge("copies_in_conflict", "Wanted copies whose place someone else holds or keeps changing."),
		failing:     gauge("copies_failing", "Copies that the API server refused to write or delete."),
		restored:    prometheus.NewCounter(counter("copies_restored_total", "Copies written again after someone changed or deleted them.")),
		badMessages: prometheus.NewCounter(counter("bad_messages_total", "Messages of the sync feed that could not be read.")),
		writes:      prometheus.NewCounterVec(counter("writes_total", "Writes of copies, by action."), []string{"action"}),
		lag:         prometheus.NewGauge(prometheus.GaugeOpts{Name: prefix + "consumer_lag", Help: "Messages of the sync feed that no replica has finished with."}),
	}
}

func (m *metrics) stored() []prometheus.Collector {
	return []prometheus.Collector{m.restored, m.badMessages, m.writes, m.lag}
}

// Describe implements [prometheus.Collector].
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{m.wanted, m.inSync, m.inConflict, m.failing} {
		out <- desc
	}
	for _, collector := range m.stored() {
		collector.Describe(out)
	}
}

// Collect implements [prometheus.Collector].
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	wanted, inSync, conflicts := m.view.count()
	failing := m.attempts.count(conflicts)
	for desc, count := range map[*prometheus.Desc]int{m.wanted: wanted, m.inSync: inSync, m.inConflict: len(conflicts), m.failing: failing} {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(count))
	}
	for _, collector := range m.stored() {
		collector.Collect(out)
	}
}
