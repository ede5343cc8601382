package kube

import (
	"net/http"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// readAhead is what HTTP/2 may buffer for one watch or list. At Go's 4 MiB,
// memory would grow by that much for each busy kind while NATS is slow.
const readAhead = 512 << 10

func limitReadAhead(config *rest.Config) {
	if config.Transport != nil {
		return // It is the caller's.
	}
	// With a proxy function client-go makes a transport that no other client shares.
	if config.Proxy == nil {
		config.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	config.WrapTransport = transport.Wrappers(func(outer http.RoundTripper) http.RoundTripper {
		for inner := outer; ; {
			switch found := inner.(type) {
			case *http.Transport:
				found.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: readAhead}
				return outer
			case utilnet.RoundTripperWrapper:
				inner = found.WrappedRoundTripper()
			default:
				return outer
			}
		}
	}, config.WrapTransport)
}
