package pastapi

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Listen serves on a free port of 127.0.0.1 until the server's context ends. It takes a self-signed certificate
// and its key as PEM, since clients send their token only over TLS. The kubeconfig leads there, and starts in a namespace.
func (s *Server) Listen(certificate, key []byte, namespace string) (clientcmdapi.Config, error) {
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return clientcmdapi.Config{}, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return clientcmdapi.Config{}, fmt.Errorf("cannot listen on loopback: %w", err)
	}
	server := &http.Server{
		Handler: s, TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}, ReadHeaderTimeout: time.Minute,
		// A client that leaves during its handshake would put a line into the command's output.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }() // It ends only when it is closed.
	context.AfterFunc(s.lifetime, func() { server.Close() })

	// k9s and shell prompts show the context's name, so it says whose past this is, and when.
	cluster := "decklog-" + string(s.config.Source.Log())
	name := fmt.Sprintf("%s@%s", s.config.Source.Log(), s.now.Format(time.RFC3339))
	return clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{cluster: {Server: "https://" + listener.Addr().String(),
			CertificateAuthorityData: certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"read-only": {Token: s.token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: cluster, AuthInfo: "read-only", Namespace: namespace}},
		CurrentContext: name,
	}, nil
}
