package chart

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
)

// checkHealth takes the parts of a working installation away, one by one.
func (r *release) checkHealth(t *testing.T, pods map[string]*pod, shop string) {
	await := func(problem string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			result := r.as(t, "auditor", "status", "--strict")
			named := strings.Contains(result.Stderr, problem) && !strings.Contains(result.Stderr, "not checked")
			if (result.Status == 0) != (problem == "") || !named {
				return fmt.Errorf("want the problem %q, got %+v", problem, result)
			}
			return nil
		})
	}
	await("")
	reader := shop + "_reader"
	narrow := r.as(t, reader, "status", "--strict", "-n", shop, "--consumer-name", reader, "--nats-inbox-prefix", "_INBOX_"+reader)
	if !strings.Contains(narrow.Stderr, "not checked") {
		t.Errorf("a reader of one namespace is not told what it cannot check: %+v", narrow)
	}

	pods["forward-siem"].Stop()
	r.plane.Kubectl(t, "", "-n", shop, "create", "configmap", "undelivered")
	await("forwarder siem_forwarder is not running")
	pods["replicator"].Stop()
	await("no replicator is running")
	pods["index"].Signal(syscall.SIGSTOP)
	await("the index does not answer")
	pods["index"].Signal(syscall.SIGCONT)
	pods["collector"].Stop()
	await("no collector is running")
}
