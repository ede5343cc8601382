package main

import (
	"github.com/spf13/pflag"

	"github.com/decklog/decklog/internal/audit/actors"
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
