package forward

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	delivered, refused, failures, overtaken prometheus.Counter
	pending, setAside                       prometheus.Gauge
	duration                                prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer, name string) metrics {
	factory := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"name": name}, registry))
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return metrics{
		delivered: counter("decklog_forward_delivered_total", "Records that the receiver took."),
		refused:   counter("decklog_forward_refused_total", "Records that the receiver refused for good."),
		failures:  counter("decklog_forward_failures_total", "Attempts that failed and will be repeated."),
		overtaken: counter("decklog_forward_overtaken_total", "Times that records expired before they were sent."),
		pending:   gauge("decklog_forward_pending_records", "Changes in the log that are not delivered yet."),
		setAside:  gauge("decklog_forward_set_aside_records", "Refused records that wait for --resend or --dismiss."),
		duration:  factory.NewHistogram(prometheus.HistogramOpts{Name: "decklog_forward_request_seconds", Help: "How long the receiver takes to answer."}),
	}
}

// measure reads the gauges that JetStream holds. During an outage they keep their last values.
func (f *Forwarder) measure(ctx context.Context) {
	if info, err := f.notes.reader.ConsumerInfo(ctx, f.config.Name); err == nil {
		f.metrics.pending.Set(float64(info.NumPending) + float64(info.NumAckPending))
	}
	refused, err := f.notes.refusals(ctx)
	if err != nil {
		return
	}
	if f.metrics.setAside.Set(float64(len(refused))); len(refused) == 0 {
		f.trouble.refusedInARow.Store(0)
	}
}
