package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/pflag"

	"github.com/decklog/decklog/internal/cli/local"
	"github.com/decklog/decklog/internal/core/natsconn"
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
	flags.Func("nats-js-domain", "JetStream `domain` that holds the streams, as behind a leaf node (default the server's own)", func(text string) error {
		if a.jetStreamDomain = strings.TrimSpace(text); strings.ContainsAny(a.jetStreamDomain, ".*> \t\"'") {
			return errors.New("give just the domain's name, as in the server's `jetstream {domain: hub}`")
		}
		return nil
	})
}

// natsOptions completes the flags from the nats CLI's environment variables.
// With no address in either, it looks for a `decklog run` on this machine.
func (a *app) natsOptions() (natsconn.Options, error) {
	if !a.namesNATS() {
		if run, err := a.findRun(); run.URL != "" || err != nil {
			return run, err
		}
	}
	return a.givenOptions(), nil
}

func (a *app) namesNATS() bool { return a.nats.URL != "" || os.Getenv("NATS_URL") != "" }

// givenOptions returns what the flags and the environment say, with NATS's default address if they name none.
func (a *app) givenOptions() natsconn.Options {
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

// findRun returns the way to the `decklog run` that this command means. It has no URL if none is running.
func (a *app) findRun() (natsconn.Options, error) {
	var running []local.Notice
	if home, err := local.UserHome(); err == nil {
		running = home.Running()
	}
	if len(running) == 0 {
		return natsconn.Options{}, nil
	}
	wanted := a.kubeSource()
	run, err := local.Choose(running, wanted, a.context != "")
	if err != nil {
		return natsconn.Options{}, err
	}
	if wanted.Context != "" && (run.Context != wanted.Context || run.APIServer != wanted.APIServer) {
		fmt.Fprintf(a.stderr, "decklog: using the `decklog run` of context %q at %s, which is not the current context\n", run.Context, run.APIServer)
	}
	// Logins and certificates in the environment are meant for some other server.
	return natsconn.Options{URL: run.URL, Name: a.nats.Name}, nil
}

// dialNATS connects for a command, and fails at once if it cannot. The caller closes js.Conn().
func (a *app) dialNATS() (jetstream.JetStream, error) {
	options, err := a.natsOptions()
	if err != nil {
		return nil, err
	}
	return a.dial(options)
}

func (a *app) dial(options natsconn.Options) (jetstream.JetStream, error) {
	conn, err := natsconn.Dial(options)
	if err != nil {
		return nil, err
	}
	return a.jetStream(conn)
}

// keepNATS connects for a service, which waits for NATS. The caller closes js.Conn().
func (a *app) keepNATS() (jetstream.JetStream, error) {
	options, err := a.natsOptions()
	if err != nil {
		return nil, err
	}
	return a.keep(options)
}

func (a *app) keep(options natsconn.Options) (jetstream.JetStream, error) {
	conn, err := natsconn.Keep(options, a.log)
	if err != nil {
		return nil, err
	}
	// The service would otherwise stay alive and idle for ever. A sudden end loses nothing.
	conn.SetClosedHandler(func(conn *nats.Conn) {
		a.log.Fatal().Err(conn.LastError()).Msg("NATS ended the connection for good; check the server's log and limits, and start this service again")
	})
	return a.jetStream(conn)
}

func (a *app) jetStream(conn *nats.Conn) (jetstream.JetStream, error) {
	if a.jetStreamDomain != "" {
		return jetstream.NewWithDomain(conn, a.jetStreamDomain)
	}
	return jetstream.New(conn)
}
