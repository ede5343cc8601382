package installation

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/decklog/decklog/internal/core/natsconn"
)

const natsPort = "4222"

// Connection returns the options that reach the installation's NATS with a login.
func (i *Installation) Connection(login Login) natsconn.Options {
	scheme := "nats"
	if i.TLS {
		scheme = "tls"
	}
	options := natsconn.Options{
		URL:  fmt.Sprintf("%s://%s-nats.%s.svc:%s", scheme, i.Name, i.Namespace, natsPort),
		User: login.User, Password: login.Password, Tunnel: tunnel{i, login},
	}
	if login.Namespace != "" {
		options.InboxPrefix = "_INBOX_" + login.User
	}
	return options
}

// tunnel makes a port-forward of its own for each connection, so that NATS's client reconnects as it always does.
// It opens no local port.
type tunnel struct {
	*Installation
	login Login
}

// Dial connects to the first NATS pod that answers.
func (t tunnel) Dial(_, _ string) (net.Conn, error) {
	failure := errors.New("it has no NATS pods")
	for n := range t.Servers {
		pod := fmt.Sprintf("%s-nats-%d", t.Name, n)
		conn, err := t.dialPod(pod)
		switch {
		case err == nil:
			return conn, nil
		case apierrors.IsForbidden(err):
			return nil, t.explain(err, t.login.Namespace)
		}
		failure = fmt.Errorf("pod %s: %w", pod, err)
	}
	// NATS's client would replace an error that has these words by "no servers available".
	cause := strings.ReplaceAll(failure.Error(), "connection refused", "refused")
	return nil, fmt.Errorf("%s; see `kubectl -n %s get pods`", cause, t.Namespace)
}

// dialPod bounds the wait, which client-go's dialers do not.
func (t tunnel) dialPod(pod string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	opened := make(chan error, 1)
	go func() {
		defer cancel()
		defer theirs.Close()
		t.relay(ctx, t.client.Post().Namespace(t.Namespace).Resource("pods").Name(pod).SubResource("portforward").URL(), theirs, opened)
	}()
	var err error
	select {
	case err = <-opened:
	case <-time.After(patience):
		err = fmt.Errorf("no answer in %s", patience)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return ours, nil
}

// relay reports on opened whether the server has greeted, and then copies in both directions until either end closes.
func (t tunnel) relay(ctx context.Context, address *url.URL, client net.Conn, opened chan<- error) {
	conn, err := t.upgrade(address)
	if err != nil {
		opened <- err
		return
	}
	// The caller ends ctx when this returns, or when it gives up.
	context.AfterFunc(ctx, func() { conn.Close() })
	data, greeting, err := openStream(conn)
	if opened <- err; err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(data, client) // NATS's client sees any failure as a closed connection.
		conn.Close()
	}()
	_, _ = io.Copy(client, greeting)
}

// upgrade connects as kubectl does: with WebSockets, or with SPDY to a server that lacks them.
func (t tunnel) upgrade(address *url.URL) (httpstream.Connection, error) {
	transport, upgrader, err := spdy.RoundTripperFor(t.config)
	if err != nil {
		return nil, err
	}
	overWebSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, t.config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	conn, _, err := portforward.NewFallbackDialerForStreaming(overWebSocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}).Dial(portforward.PortForwardProtocolV1Name)
	return conn, err
}

// openStream asks the kubelet for NATS's port, and waits for the first byte, since a NATS server speaks first.
func openStream(conn httpstream.Connection) (io.Writer, io.Reader, error) {
	open := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, natsPort)
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return conn.CreateStream(headers)
	}
	failures, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, nil, err
	}
	failures.Close() // This ends only our direction.
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		return nil, nil, err
	}
	reader := bufio.NewReader(data)
	if _, err := reader.Peek(1); err != nil {
		reason, _ := io.ReadAll(io.LimitReader(failures, 4096))
		return nil, nil, fmt.Errorf("NATS is not listening (%q)", reason)
	}
	return data, reader, nil
}
