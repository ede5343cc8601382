package index

import (
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/decklog/decklog/internal/core/indexapi"
)

type metrics struct {
	lagMessages, lagSeconds, disk prometheus.Gauge
	messages, rebuilds            prometheus.Counter
	requests                      *prometheus.CounterVec
	seconds                       prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer, ready func() error) metrics {
	with := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge { return with.NewGauge(prometheus.GaugeOpts{Name: name, Help: help}) }
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "decklog_index_following", Help: "1 while the index follows the log."}, func() float64 {
		if ready() != nil {
			return 0
		}
		return 1
	})
	m := metrics{
		lagMessages: gauge("decklog_index_lag_messages", "Messages in the log that the index lacks."),
		lagSeconds:  gauge("decklog_index_lag_seconds", "How much older the last indexed message is than the log's newest."),
		disk:        gauge("decklog_index_disk_bytes", "Size of the index's files."),
		messages:    counter("decklog_index_messages_total", "Messages indexed."),
		rebuilds:    counter("decklog_index_rebuilds_total", "Times that the index was thrown away and built again."),
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "decklog_index_requests_total", Help: "Requests for a page of an answer, by their result.",
		}, []string{"result"}),
		seconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "decklog_index_request_seconds", Help: "Time taken for an answered request.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 7),
		}),
	}
	for _, result := range []indexapi.Result{indexapi.Answered, indexapi.Declined, indexapi.Busy, indexapi.Invalid} {
		m.requests.WithLabelValues(string(result))
	}
	return m
}

func (m metrics) setLag(at *position, log jetstream.StreamState) {
	lacking, since := log.LastSeq-min(at.Sequence, log.LastSeq), at.Stored
	if at.Sequence < log.FirstSeq {
		lacking, since = log.Msgs, log.FirstTime
	}
	seconds := 0.0
	if lacking > 0 {
		seconds = max(0, log.LastTime.Sub(since).Seconds())
	}
	m.lagMessages.Set(float64(lacking))
	m.lagSeconds.Set(seconds)
}
