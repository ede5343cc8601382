// Package natsconn connects to NATS, and words its failures with their remedies.
package natsconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/rs/zerolog"

	"github.com/decklog/decklog/internal/core/retry"
	"github.com/decklog/decklog/internal/core/wake"
)

// Options say where NATS is and how to log in.
type Options struct {
	// URL is one address or several with commas between them. It may hold a user and password.
	URL            string
	User, Password string
	// CredsFile, NKeyFile, CAFile, CertFile and KeyFile are paths.
	CredsFile, NKeyFile       string
	CAFile, CertFile, KeyFile string
	// InboxPrefix replaces _INBOX, for logins that may subscribe only to their own replies.
	InboxPrefix string
	// Name shows in the server's list of connections.
	Name string
	// Tunnel, if set, makes each connection through a Kubernetes API server. URL then only names the server.
	Tunnel nats.CustomDialer
}

// connect adds the login to options. The connection reconnects for as long as it is open.
func (o Options) connect(options ...nats.Option) (*nats.Conn, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	options = append(options, nats.Name(o.Name), nats.Timeout(5*time.Second), nats.MaxReconnects(-1))
	if o.Tunnel != nil {
		options = append(options, o.tunnelOptions()...)
	}
	if o.User != "" {
		options = append(options, nats.UserInfo(o.User, o.Password))
	}
	if o.CredsFile != "" {
		options = append(options, nats.UserCredentials(o.CredsFile))
	}
	if o.NKeyFile != "" {
		option, err := nkeyOption(o.NKeyFile)
		if err != nil {
			return nil, fmt.Errorf("--nats-nkey %s holds no NKey user seed: %w", o.NKeyFile, err)
		}
		options = append(options, option)
	}
	if o.CAFile != "" {
		options = append(options, nats.RootCAs(o.CAFile))
	}
	if o.CertFile != "" {
		options = append(options, nats.ClientCert(o.CertFile, o.KeyFile))
	}
	if o.InboxPrefix != "" {
		options = append(options, nats.CustomInboxPrefix(o.InboxPrefix))
	}
	conn, err := nats.Connect(o.URL, options...)
	if err != nil {
		return nil, o.explain(err)
	}
	return conn, nil
}

func (o Options) tunnelOptions() []nats.Option {
	// Each attempt costs the API server a request, and a tunnel that breaks may not close.
	options := []nats.Option{
		nats.SetCustomDialer(o.Tunnel), nats.SkipHostLookup(), nats.ReconnectWait(time.Second), nats.PingInterval(10 * time.Second),
	}
	if strings.HasPrefix(o.URL, "tls://") && o.CAFile == "" {
		// The API server has vouched for the pod at the tunnel's end. Its CA is in a Secret that readers must not have.
		options = append(options, nats.Secure(&tls.Config{InsecureSkipVerify: true}))
	}
	return options
}

// nkeyOption, unlike nats.go's, forgives the spaces that copying leaves around a seed.
func nkeyOption(path string) (nats.Option, error) {
	content, err := readStart(path)
	if err != nil {
		return nil, err
	}
	pair, err := nkeys.FromSeed(userSeed.Find(content))
	if err != nil {
		return nil, err
	}
	public, err := pair.PublicKey()
	return nats.Nkey(public, pair.Sign), err
}

// Dial connects for a command: it fails at once if NATS cannot be reached.
// Once connected, it reconnects for as long as the command runs.
func Dial(o Options) (*nats.Conn, error) {
	// Commands report what fails through their own errors; the default handler would print it raw.
	return o.connect(nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

// Keep connects for a service: it returns at once, and keeps trying in the
// background for ever. It buffers nothing while disconnected, so a publish then
// fails instead of arriving late. Each distinct failure is logged once.
//
// The exception is a protocol error from the server, after which nats.go closes
// the connection for good. Only then is a closed handler called.
func Keep(o Options, log zerolog.Logger) (*nats.Conn, error) {
	// nats.go runs its callbacks one at a time.
	var causes retry.Causes
	report := func(_ *nats.Conn, err error) {
		if err == nil || !causes.IsNew(err) {
			return
		}
		if errors.Is(err, nats.ErrPermissionViolation) {
			// Narrow logins are meant to meet some refusals, so this must not ask for more rights.
			log.Warn().Err(err).Msg("NATS refused a request; if the service works, it does not need that right")
			return
		}
		log.Error().Err(o.explain(err)).Msg("NATS is not usable; still trying")
	}
	connected := func(*nats.Conn) {
		causes = retry.Causes{}
		log.Info().Str("url", o.Address()).Msg("connected to NATS")
	}
	return o.connect(
		nats.RetryOnFailedConnect(true), nats.IgnoreAuthErrorAbort(), nats.NoCallbacksAfterClientClose(),
		nats.ReconnectWait(250*time.Millisecond), nats.ReconnectBufSize(-1),
		nats.PingInterval(5*time.Second), nats.MaxPingsOutstanding(2), nats.FlusherTimeout(10*time.Second),
		nats.ConnectHandler(connected), nats.ReconnectHandler(connected),
		nats.DisconnectErrHandler(report), nats.ReconnectErrHandler(report),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) { report(conn, err) }),
	)
}

// Await blocks until conn is connected or ctx ends.
func Await(ctx context.Context, conn *nats.Conn) error {
	for !conn.IsConnected() {
		if !wake.Sleep(ctx, 25*time.Millisecond, nil) {
			return cmp.Or(conn.LastError(), ctx.Err())
		}
	}
	return nil
}

// WhileConnected runs job, and cancels it with the cause dropped if the connection drops.
// NATS can lose acknowledged writes in a power cut, so the caller must then start afresh.
func WhileConnected(ctx context.Context, conn *nats.Conn, dropped error, job func(context.Context) error) error {
	changes := conn.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED, nats.CLOSED)
	defer conn.RemoveStatusListener(changes)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-changes:
			cancel(dropped)
		case <-ctx.Done():
		}
	}()
	err := job(ctx)
	return cmp.Or(context.Cause(ctx), err)
}

// Reconnected returns a function that reports whether conn has been made again since this call.
// It is for a check just before a write, which the cancellation by [WhileConnected] could come too late for.
func Reconnected(conn *nats.Conn) func() bool {
	before := conn.Stats().Reconnects
	return func() bool { return conn.Stats().Reconnects != before }
}

func (o Options) explain(err error) error {
	text := strings.ToLower(err.Error())
	switch {
	case o.Tunnel != nil && errors.Is(err, nats.ErrAuthorization):
		return fmt.Errorf("NATS at %s refused the login %s: %w; if its password has changed, run the chart's credentials Job again",
			o.Address(), o.User, err)
	case o.Tunnel != nil && !strings.Contains(text, "tls: "):
		return fmt.Errorf("cannot reach NATS at %s through the API server: %w", o.Address(), err)
	case strings.Contains(text, "authorization"), strings.Contains(text, "authentication"):
		return fmt.Errorf("NATS at %s refused the login: %w; check --nats-user and its password, --nats-creds or --nats-nkey", o.Address(), err)
	case errors.As(err, new(x509.UnknownAuthorityError)), errors.As(err, new(*tls.CertificateVerificationError)):
		return fmt.Errorf("the certificate of NATS at %s is not trusted: %w; give its CA with --nats-tlsca", o.Address(), err)
	case strings.Contains(text, "tls"), strings.Contains(text, "certificate"):
		return fmt.Errorf("TLS with NATS at %s failed: %w; check --nats-tlsca, --nats-tlscert and --nats-tlskey", o.Address(), err)
	}
	if o.URL == nats.DefaultURL {
		return fmt.Errorf("cannot reach NATS at %s: %w; give --nats-url, or start `decklog run`, which needs no server", o.Address(), err)
	}
	return fmt.Errorf("cannot reach NATS at %s: %w; check --nats-url, and that the server is up and lets this client in", o.Address(), err)
}
