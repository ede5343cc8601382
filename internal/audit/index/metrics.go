package index

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/decklog/decklog/internal/core/indexapi"
)

type metrics struct {
	messages, rebuilds prometheus.Counter
	requests           *prometheus.CounterVec
	seconds            prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer, status func() indexapi.Status) metrics {
	with := promauto.With(registry)
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge("decklog_index_following", "1 while the index follows the log.", func() float64 {
		if status().Stopped != "" {
			return 0
		}
		return 1
	})
	gauge("decklog_index_lag_messages", "Messages in the log that the index lacks.", func() float64 { return float64(status().LagMessages) })
	gauge("decklog_index_lag_seconds", "How much older the last indexed message is than the log's newest.",
		func() float64 { return status().LagSeconds })
	gauge("decklog_index_disk_bytes", "Size of the index's files.", func() float64 { return float64(status().DiskBytes) })
	m := metrics{
		messages: counter("decklog_index_messages_total", "Messages indexed."),
		rebuilds: counter("decklog_index_rebuilds_total", "Times that the index was thrown away and built again."),
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "decklog_index_requests_total", Help: "Requests for a page of an answer, by their result.",
		}, []string{"result"}),
		seconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "decklog_index_request_seconds", Help: "Time taken for an answered request.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 7),
		}),
	}
	for _, result := range []indexapi.Result{indexapi.Answered, indexapi.Declined, indexapi.Busy, indexapi.Invalid} {
		m.requests.WithLabelValues(string(result))
	}
	return m
}
