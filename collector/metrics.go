package collector

import (
	"errors"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/record"
)

// metrics has no label for kinds or namespaces, whose number has no bound.
type metrics struct {
	records, writeErrors *prometheus.CounterVec
	gaps                 prometheus.Counter
	healRequests         prometheus.Counter
	bytes, maxBytes      prometheus.Gauge
	clockOffset          prometheus.Gauge
	problems             *problems
	all                  []prometheus.Collector
}

func newMetrics(c *Collector) *metrics {
	m := &metrics{
		records: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "decklog_collector_records_total", Help: "Records that this collector stored, by type.",
		}, []string{"type"}),
		writeErrors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "decklog_collector_write_errors_total", Help: "Writes to the log that failed.",
		}, []string{"reason"}),
		gaps: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "decklog_collector_gaps_total", Help: "Gaps that this collector declared.",
		}),
		bytes: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "decklog_log_bytes", Help: "Size of the log before compression, which is what its limit counts.",
		}),
		maxBytes: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "decklog_log_max_bytes", Help: "Size at which the log refuses writes, or 0 for none.",
		}),
	}
	m.problems = c.problems
	m.clockOffset = prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "decklog_collector_clock_offset_seconds", Help: "How far this collector's clock is ahead of NATS's, or behind if negative.",
	})
	m.healRequests = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "decklog_collector_heal_requests_total", Help: "Requests made to recover changes that a watch had forgotten.",
	})
	m.writeErrors.WithLabelValues("full")
	m.writeErrors.WithLabelValues("other")
	m.all = []prometheus.Collector{m.records, m.writeErrors, m.gaps, m.healRequests, m.bytes, m.maxBytes, m.clockOffset}
	gauge := func(name, help string, labels prometheus.Labels, read func() int) {
		options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}
		m.all = append(m.all, prometheus.NewGaugeFunc(options, func() float64 { return float64(read()) }))
	}
	gauge("decklog_collector_peers", "Other collectors that hold a lease.", nil, c.share.Peers)
	gauge("decklog_collector_ready", "1 while /readyz succeeds.", nil, func() int {
		if c.Ready() != nil {
			return 0
		}
		return 1
	})
	gauge("decklog_collector_watches", "Watches that this collector owns.", nil, func() int { return c.recording.Load().countWorkers() })
	gauge("decklog_collector_namespaces", "Namespaces being recorded, by any collector.", nil, func() int {
		return c.recording.Load().countNamespaces()
	})
	for _, state := range []record.CoverageState{record.Covered, record.Failing, record.Excluded} {
		gauge("decklog_collector_kinds", "Kinds in each state, on any collector.", prometheus.Labels{"state": string(state)}, func() int {
			return c.recording.Load().countKinds(state)
		})
	}
	for _, cause := range []checkup.Cause{checkup.Disk, checkup.Sealing, checkup.Flags} {
		gauge("decklog_collector_problem", "1 while this collector has the problem.", prometheus.Labels{"cause": string(cause)}, func() int {
			if c.problems.has(cause) {
				return 1
			}
			return 0
		})
	}
	return m
}

func (m *metrics) register(registry prometheus.Registerer) error {
	for _, metric := range m.all {
		if err := registry.Register(metric); err != nil {
			return err
		}
	}
	return nil
}

func (m *metrics) observeWrite(t record.Type, err error) {
	m.problems.observeWrite(err)
	switch {
	case err == nil:
		if m.records.WithLabelValues(string(t)).Inc(); t == record.Gap {
			m.gaps.Inc()
		}
	case errors.Is(err, streams.ErrFull):
		m.writeErrors.WithLabelValues("full").Inc()
	case !errors.Is(err, streams.ErrTooLarge):
		m.writeErrors.WithLabelValues("other").Inc()
	}
}

func (m *metrics) observeStream(info *jetstream.StreamInfo) {
	m.problems.observeEnd(info.State.LastSeq)
	m.bytes.Set(float64(info.State.Bytes))
	m.maxBytes.Set(float64(max(info.Config.MaxBytes, 0)))
}

func (r *recording) countWorkers() int {
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.workers)
}

func (r *recording) countNamespaces() (count int) {
	if r == nil {
		return 0
	}
	for _, note := range r.env.Ledger.Recordings().Notes {
		if note.State != record.RecordingOff {
			count++
		}
	}
	return count
}

func (r *recording) countKinds(state record.CoverageState) (count int) {
	if r == nil {
		return 0
	}
	for _, coverage := range r.env.Ledger.Coverages() {
		if coverage.State == state {
			count++
		}
	}
	return count
}
