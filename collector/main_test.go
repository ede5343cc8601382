// These tests run the collector as its users do: the binary, on a real control plane and real NATS servers.
package collector_test

import (
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
