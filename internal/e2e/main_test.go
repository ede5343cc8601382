// Package e2e tests the decklog binary as its users run it, on a real control plane and real NATS servers.
package e2e

import (
	"testing"

	"github.com/decklog/decklog/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
