package main

import (
	"errors"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	"github.com/decklog/decklog/internal/audit/actors"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// webhookFlags set up the webhooks that learn who made each change.
type webhookFlags struct{ audit, admission actors.Endpoint }

func (w *webhookFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&w.audit.Listen, "audit-listen", "", "address for the API server's audit webhook, at /audit (default none)")
	flags.StringVar(&w.audit.CertFile, "audit-tls-cert", "", "certificate file for --audit-listen; needed off loopback")
	flags.StringVar(&w.audit.KeyFile, "audit-tls-key", "", "key file for --audit-tls-cert")
	flags.StringVar(&w.audit.ClientCAFile, "audit-client-ca", "", "CA file whose client certificates may call /audit")
	flags.StringVar(&w.audit.TokenFile, "audit-token-file", "", "file of bearer tokens, one a line, that may call /audit")
	flags.StringVar(&w.admission.Listen, "admission-listen", "", "address for an admission webhook that allows everything, at /admission (default none)")
	flags.StringVar(&w.admission.CertFile, "admission-tls-cert", "", "certificate file for --admission-listen")
	flags.StringVar(&w.admission.KeyFile, "admission-tls-key", "", "key file for --admission-tls-cert")
	flags.StringVar(&w.admission.ClientCAFile, "admission-client-ca", "", "CA file whose client certificates may call /admission (default anyone may)")
}

func (w *webhookFlags) wanted() bool { return w.audit.Listen != "" || w.admission.Listen != "" }

func (w *webhookFlags) check() error {
	if err := errors.Join(w.audit.Check(record.FromAudit), w.admission.Check(record.FromAdmission)); err != nil {
		return usageError{err}
	}
	return nil
}

// webhooks returns no service if neither webhook is asked for.
func (a *app) webhooks(w *webhookFlags, keepLeases bool, js jetstream.JetStream, metrics prometheus.Registerer) ([]service, error) {
	if !w.wanted() {
		return nil, nil
	}
	hooks, err := actors.New(actors.Config{
		Audit: w.audit, Admission: w.admission, KeepLeases: keepLeases,
		JetStream: js, Log: subjects.Log(a.cluster), Logger: a.log, Metrics: metrics,
	})
	if err != nil {
		return nil, err
	}
	return []service{hooks}, nil
}
