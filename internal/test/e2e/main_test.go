// Package e2e tests what spans several features, with the decklog binary on a real control plane and real NATS servers.
package e2e

import (
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
