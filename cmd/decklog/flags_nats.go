package main

import (
	"cmp"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/pflag"

	"github.com/decklog/decklog/internal/natsconn"
)

func (a *app) addNATSFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.nats.URL, "nats-url", "", "NATS servers (default $NATS_URL, a 'decklog run' on this machine, then "+nats.DefaultURL+")")
	flags.StringVar(&a.nats.User, "nats-user", "", "NATS user name (default $NATS_USER)")
	flags.StringVar(&a.nats.Password, "nats-password", "", "NATS password; prefer $DECKLOG_NATS_PASSWORD or $NATS_PASSWORD, which other users cannot see")
	flags.StringVar(&a.nats.CredsFile, "nats-creds", "", "NATS credentials file (default $NATS_CREDS)")
	flags.StringVar(&a.nats.NKeyFile, "nats-nkey", "", "NATS NKey seed file (default $NATS_NKEY)")
	flags.StringVar(&a.nats.CAFile, "nats-tlsca", "", "CA certificate file for NATS (default $NATS_CA)")
	flags.StringVar(&a.nats.CertFile, "nats-tlscert", "", "client certificate file for NATS (default $NATS_CERT)")
	flags.StringVar(&a.nats.KeyFile, "nats-tlskey", "", "client key file for NATS (default $NATS_KEY)")
	flags.StringVar(&a.nats.InboxPrefix, "nats-inbox-prefix", "", "prefix for reply subjects, for a login that may not use _INBOX")
}

// natsOptions completes the flags from the nats CLI's environment variables.
func (a *app) natsOptions() natsconn.Options {
	options := a.nats
	for variable, field := range map[string]*string{
		"NATS_URL": &options.URL, "NATS_USER": &options.User, "NATS_PASSWORD": &options.Password,
		"NATS_CREDS": &options.CredsFile, "NATS_NKEY": &options.NKeyFile,
		"NATS_CA": &options.CAFile, "NATS_CERT": &options.CertFile, "NATS_KEY": &options.KeyFile,
	} {
		*field = cmp.Or(*field, os.Getenv(variable))
	}
	options.URL = cmp.Or(options.URL, nats.DefaultURL)
	return options
}

// dialNATS connects for a command, and fails at once if it cannot. The caller closes js.Conn().
func (a *app) dialNATS() (jetstream.JetStream, error) {
	conn, err := natsconn.Dial(a.natsOptions())
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}

// keepNATS connects for a service, which waits for NATS. The caller closes js.Conn().
func (a *app) keepNATS() (jetstream.JetStream, error) {
	conn, err := natsconn.Keep(a.natsOptions(), a.log)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}
