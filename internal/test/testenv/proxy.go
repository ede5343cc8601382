package testenv

import (
	"io"
	"net"
	"sync"
	"testing"
)

// Proxy relays TCP connections on loopback, and breaks them on request.
type Proxy struct {
	// Address is where clients connect.
	Address string

	listener net.Listener

	mu      sync.Mutex
	open    map[net.Conn]struct{}
	refused bool
}

// NewProxy relays to target until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := listenAndRelay("127.0.0.1:0", func() string { return target })
	Must(t, err)
	t.Cleanup(p.close)
	return p
}

// listenAndRelay asks choose where each new connection goes. With no answer, the connection is closed.
func listenAndRelay(address string, choose func() string) (*Proxy, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), listener: listener, open: map[net.Conn]struct{}{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, choose())
		}
	}()
	return p, nil
}

func (p *Proxy) close() {
	p.listener.Close()
	p.Refuse(true)
}

func (p *Proxy) relay(client net.Conn, target string) {
	defer client.Close()
	if target == "" || !p.admit(client) {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (p *Proxy) admit(client net.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.refused {
		p.open[client] = struct{}{}
	}
	return !p.refused
}

// Refuse cuts every open connection, and sets whether new ones are closed at once.
func (p *Proxy) Refuse(refused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refused = refused
	for conn := range p.open {
		conn.Close()
	}
	clear(p.open)
}
