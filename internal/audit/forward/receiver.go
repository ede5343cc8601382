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
	"strconv"
	"strings"
	"time"
)

const (
	// maxRetryAfter keeps one wrong header from stopping delivery for days.
	maxRetryAfter = time.Hour
	// An answer is read this far, so that its connection can be used again. One to a bulk request has an item for each record.
	maxAnswer, maxBulkAnswer = 64 << 10, 32 << 20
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
	// Parallel is how many requests may be in flight.
	Parallel int
	// RefuseOn lists the statuses by which the receiver turns a record down for good.
	RefuseOn []int
}

// Receiver is an HTTP endpoint that takes records.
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
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = config.Parallel+1, config.Parallel+1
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
	if _, err := r.request(context.Background(), message{id: "check"}); err != nil {
		return nil, err
	}
	return r, nil
}

// String leaves out the user, path and query, where webhook addresses keep their secrets.
func (r *Receiver) String() string { return r.config.URL.Scheme + "://" + r.config.URL.Host }

// post makes one attempt to deliver a message.
func (r *Receiver) post(ctx context.Context, m message) error {
	request, err := r.request(ctx, m)
	if err != nil {
		return err
	}
	response, err := r.client.Do(request)
	if err != nil {
		return r.explain(err)
	}
	defer response.Body.Close()
	limit := int64(maxAnswer)
	if m.templated {
		limit = maxBulkAnswer
	}
	// For plain CloudEvents the status is the verdict, whether or not the rest arrives.
	body, err := io.ReadAll(io.LimitReader(response.Body, limit))
	if err != nil && m.templated && response.StatusCode/100 == 2 {
		return fmt.Errorf("the answer of %s, which may report a failure, was cut short: %w", r, err)
	}
	failure := judge(response.StatusCode, body, m.templated, r.config.RefuseOn)
	if failure == nil {
		return nil
	}
	failure.retryAfter = parseRetryAfter(response.Header.Get("Retry-After"), time.Now())
	return failure
}

func (r *Receiver) request(ctx context.Context, m message) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.config.URL.String(), bytes.NewReader(m.body))
	if err != nil {
		return nil, r.explain(err)
	}
	maps.Copy(request.Header, r.config.Header.Clone())
	request.Header.Set("Content-Type", m.contentType)
	if err := r.config.Credentials.apply(request.Header, m.id, m.body, time.Now()); err != nil {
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
