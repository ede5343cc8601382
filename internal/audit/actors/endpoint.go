package actors

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/probes"
	"github.com/decklog/decklog/internal/core/textfile"
	"github.com/decklog/decklog/record"
)

const (
	minToken = 16
	// rereadAfter is how soon a rotated certificate or token takes effect.
	rereadAfter = time.Second
)

// Endpoint says where a webhook listens and whom it lets in. An empty Listen turns it off.
type Endpoint struct {
	Listen            string
	CertFile, KeyFile string
	// ClientCAFile and TokenFile each let a caller in. With neither, anyone may call.
	ClientCAFile, TokenFile string
}

// Check reports settings that contradict each other or would let strangers write names.
func (e Endpoint) Check(source record.Source) error {
	flag := "--" + string(source)
	switch {
	case e == Endpoint{}:
	case e.Listen == "":
		return fmt.Errorf("the other %[1]s-* flags do nothing without %[1]s-listen", flag)
	case (e.CertFile == "") != (e.KeyFile == ""):
		return fmt.Errorf("TLS needs both %[1]s-tls-cert and %[1]s-tls-key", flag)
	case e.CertFile == "" && source == record.FromAdmission:
		return fmt.Errorf("the API server calls admission webhooks only over TLS: give %[1]s-tls-cert and %[1]s-tls-key", flag)
	case e.CertFile == "" && e.ClientCAFile != "":
		return fmt.Errorf("client certificates need TLS: give %[1]s-tls-cert and %[1]s-tls-key", flag)
	case source == record.FromAudit && !isLoopback(e.Listen) && (e.CertFile == "" || e.open()):
		return fmt.Errorf("%[1]s-listen %[2]s is not a loopback address, so it needs TLS and an authenticated caller: "+
			"give %[1]s-tls-cert, %[1]s-tls-key, and %[1]s-client-ca or %[1]s-token-file; or listen on 127.0.0.1", flag, e.Listen)
	}
	return nil
}

func (e Endpoint) open() bool { return e.ClientCAFile == "" && e.TokenFile == "" }

func isLoopback(address string) bool {
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		return true
	}
	host, _, _ := net.SplitHostPort(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// credentials are the contents of an endpoint's files.
type credentials struct {
	tls    *tls.Config
	tokens [][sha256.Size]byte
}

func (e Endpoint) load(source record.Source) (credentials, error) {
	var c credentials
	if e.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(e.CertFile, e.KeyFile)
		if err != nil {
			return c, fmt.Errorf("--%[1]s-tls-cert and --%[1]s-tls-key must be a PEM certificate and its key: %w", source, err)
		}
		c.tls = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	if e.ClientCAFile != "" {
		text, err := os.ReadFile(e.ClientCAFile)
		if err != nil {
			return c, fmt.Errorf("--%s-client-ca: %w", source, err)
		}
		c.tls.ClientCAs, c.tls.ClientAuth = x509.NewCertPool(), tls.VerifyClientCertIfGiven
		if !c.tls.ClientCAs.AppendCertsFromPEM(text) {
			return c, fmt.Errorf("--%s-client-ca %s holds no PEM certificate", source, e.ClientCAFile)
		}
	}
	if e.TokenFile != "" {
		var err error
		if c.tokens, err = readTokens(e.TokenFile); err != nil {
			return c, fmt.Errorf("--%s-token-file %s: %w", source, e.TokenFile, err)
		}
	}
	return c, nil
}

var errNoTokens = fmt.Errorf("it must hold one token a line, of %d characters or more: `openssl rand -hex 32` makes one", minToken)

// readTokens returns the hashes of a file's tokens.
func readTokens(path string) (hashes [][sha256.Size]byte, err error) {
	lines, err := textfile.Lines(path)
	if err != nil {
		return nil, err
	}
	for _, line := range lines {
		if line, err = textfile.Secret(line); err != nil {
			return nil, err
		}
		for token := range strings.FieldsSeq(line) {
			if len(token) < minToken {
				return nil, errNoTokens
			}
			hashes = append(hashes, sha256.Sum256([]byte(token)))
		}
	}
	if len(hashes) == 0 {
		return nil, errNoTokens
	}
	return hashes, nil
}

func (w *webhook) listen(ctx context.Context) (net.Listener, error) {
	listener, err := probes.Listen(ctx, "--"+string(w.source)+"-listen", w.endpoint.Listen)
	if err != nil || w.endpoint.CertFile == "" {
		return listener, err
	}
	current := func(*tls.ClientHelloInfo) (*tls.Config, error) { return w.credentials().tls, nil }
	return tls.NewListener(listener, &tls.Config{GetConfigForClient: current}), nil
}

func (w *webhook) admit(r *http.Request) error {
	// Browsers send Origin and the API server does not. A web page must not write names through loopback.
	if r.Header.Get("Origin") != "" {
		return errors.New("calls from web pages are refused")
	}
	if w.endpoint.open() || r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		return nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given := sha256.Sum256([]byte(token))
	for _, known := range w.credentials().tokens {
		if subtle.ConstantTimeCompare(given[:], known[:]) == 1 && strings.EqualFold(scheme, "Bearer") {
			return nil
		}
	}
	return errors.New("give the webhook's bearer token, or a client certificate from its CA")
}
