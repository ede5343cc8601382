package ui

import (
	"crypto/tls"
	"fmt"

	"github.com/decklog/decklog/internal/core/reload"
)

// ServerTLS returns a configuration that reads a certificate's files for each
// new connection, so that a renewal needs no restart.
func ServerTLS(certFile, keyFile string) (*tls.Config, error) {
	load := func() (tls.Certificate, error) { return tls.LoadX509KeyPair(certFile, keyFile) }
	current, err := reload.Every(0, load, func(error) {})
	if err != nil {
		return nil, fmt.Errorf("%s and %s must be a PEM certificate and its key: %w", certFile, keyFile, err)
	}
	certificate := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return new(current()), nil }
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate}, nil
}
