package natsconn

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
)

// A pod is always given an address, and `decklog run` is no remedy there.
func TestOnlyTheDefaultAddressAdvisesDecklogRun(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]bool{
		nats.DefaultURL:                        true,
		"nats://decklog-nats.decklog.svc:4222": false,
		"tls://decklog-nats.decklog.svc:4222":  false,
	} {
		text := Options{URL: url}.explain(nats.ErrNoServers).Error()
		if strings.Contains(text, "decklog run") != want || !strings.Contains(text, "--nats-url") {
			t.Errorf("for %s, the error is: %s", url, text)
		}
	}
}
