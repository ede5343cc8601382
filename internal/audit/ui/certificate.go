package ui

import (
	"crypto/tls"
	"fmt"
	"sync/atomic"
)

// ServerTLS returns a configuration that reads a certificate's files for each
// new connection, so that a renewal needs no restart.
func ServerTLS(certFile, keyFile string) (*tls.Config, error) {
	first, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("%s and %s must be a PEM certificate and its key: %w", certFile, keyFile, err)
	}
	var last atomic.Pointer[tls.Certificate]
	last.Store(&first)
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		// Halfway through a renewal the two files do not match.
		if fresh, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
			last.Store(&fresh)
		}
		return last.Load(), nil
	}}, nil
}
