package forward

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// maxRetryAfter keeps one wrong header from stopping delivery for days.
	maxRetryAfter = time.Hour
	// An answer is read this far, so that its connection can be used again, and quoted less far.
	maxAnswerRead, maxAnswerQuoted = 64 << 10, 200
)

// ReceiverConfig says where records go and how.
type ReceiverConfig struct {
	// URL comes from [ParseURL].
	URL *url.URL
	// Timeout bounds each request, its answer included.
	Timeout time.Duration
	// Header is sent with each request.
	Header      http.Header
	Credentials Credentials
	// CAFile holds the only authorities to trust. Without it, the system's are.
	CAFile string
	// RefuseOn lists the statuses by which the receiver turns a record down for good.
	RefuseOn []int
}

// Receiver is an HTTP endpoint that takes CloudEvents.
type Receiver struct {
	config ReceiverConfig
	client *http.Client
}

// ParseURL reads a receiver's address. Its errors never quote it, as it may hold a secret.
func ParseURL(text string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimSpace(text))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New("give a whole URL that starts with https:// or http://, such as https://audit.example.com/decklog")
	}
	if _, err := strconv.ParseUint(address.Port(), 10, 16); err != nil && address.Port() != "" {
		return nil, errors.New("give a port from 1 to 65535")
	}
	return address, nil
}

// NewReceiver checks the files that config names. It makes no request.
func NewReceiver(config ReceiverConfig) (*Receiver, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if config.CAFile != "" {
		lines, err := readLines(config.CAFile)
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if err == nil && !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(strings.Join(lines, "\n"))) {
			err = errors.New("it holds no PEM certificate")
		}
		if err != nil {
			return nil, fmt.Errorf("--ca-file %s: %w", config.CAFile, err)
		}
	}
	r := &Receiver{config: config, client: &http.Client{
		Transport: transport,
		Timeout:   config.Timeout,
		// Following a redirect can turn the POST into a GET, whose 200 would pass for a delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if _, err := r.request(context.Background(), "check", nil); err != nil {
		return nil, err
	}
	return r, nil
}

// String leaves out the user, path and query, where webhook addresses keep their secrets.
func (r *Receiver) String() string { return r.config.URL.Scheme + "://" + r.config.URL.Host }

// answerError is an answer other than 2xx.
type answerError struct {
	status int
	body   string
	// final says that sending the same record again is pointless.
	final bool
	// retryAfter is how long the receiver asked to be left alone.
	retryAfter time.Duration
}

func (e *answerError) Error() string {
	text := fmt.Sprintf("the receiver answered %d %s", e.status, http.StatusText(e.status))
	if e.body != "" {
		text += fmt.Sprintf(": %q", e.body)
	}
	switch {
	case e.final:
	case e.status == http.StatusUnauthorized, e.status == http.StatusForbidden:
		text += "; check --token-file, --header-file and --signing-secret-file"
	case e.status/100 == 3:
		text += "; redirects are not followed, so give --to the final address"
	case e.status == http.StatusNotFound, e.status == http.StatusMethodNotAllowed, e.status == http.StatusGone:
		text += "; check --to"
	}
	return text
}

// post makes one attempt to deliver a structured CloudEvent.
func (r *Receiver) post(ctx context.Context, id string, event []byte) error {
	request, err := r.request(ctx, id, event)
	if err != nil {
		return err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return r.explain(err)
	}
	defer response.Body.Close()
	// The status is the verdict, whether or not the rest arrives.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswerRead))
	if response.StatusCode/100 == 2 {
		return nil
	}
	return &answerError{
		status:     response.StatusCode,
		body:       string(bytes.TrimSpace(body[:min(len(body), maxAnswerQuoted)])),
		final:      slices.Contains(r.config.RefuseOn, response.StatusCode),
		retryAfter: parseRetryAfter(response.Header.Get("Retry-After"), time.Now()),
	}
}

func (r *Receiver) request(ctx context.Context, id string, event []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.config.URL.String(), bytes.NewReader(event))
	if err != nil {
		return nil, r.explain(err)
	}
	maps.Copy(request.Header, r.config.Header.Clone())
	request.Header.Set("Content-Type", "application/cloudevents+json; charset=utf-8")
	if err := r.config.Credentials.apply(request.Header, id, event, time.Now()); err != nil {
		return nil, err
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	return request, nil
}

func (r *Receiver) explain(err error) error {
	// A url.Error quotes the whole address.
	if failure, ok := errors.AsType[*url.Error](err); ok {
		if failure.Timeout() {
			return fmt.Errorf("%s did not answer within %s; check the receiver, or raise --timeout", r, r.config.Timeout)
		}
		err = failure.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("the certificate of %s is not trusted: %w; give its CA with --ca-file", r, err)
	}
	return fmt.Errorf("cannot reach %s: %w; check --to, and that the receiver is running", r, err)
}

// parseRetryAfter reads seconds or an HTTP date. Anything else is no wait.
func parseRetryAfter(text string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if date, err := http.ParseTime(text); err == nil {
		return min(max(date.Sub(now), 0), maxRetryAfter)
	}
	return 0
}
