package replicator_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

// restore creates the objects that an earlier release left, a line each, with owners and sources first.
// The API server gives them new uids and versions, which replace the old ones in those that follow.
func (c cluster) restore(t *testing.T, path string) {
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	var renamed []string
	for line := range strings.Lines(string(content)) {
		var stored, made metav1.PartialObjectMetadata
		testenv.Must(t, json.Unmarshal([]byte(line), &stored))
		line = strings.NewReplacer(renamed...).Replace(strings.Replace(line, `"resourceVersion":"`+stored.ResourceVersion+`",`, "", 1))
		answer := c.Kubectl(t, line, "create", "-f", "-", "-o", "json", "--validate=false", "--field-manager", stored.ManagedFields[0].Manager)
		testenv.Must(t, json.Unmarshal([]byte(answer), &made))
		before, now := string(stored.UID), string(made.UID)
		renamed = append(renamed, before+"/"+stored.ResourceVersion, now+"/"+made.ResourceVersion, before, now)
	}
}

func TestCopiesOfTheFirstReleaseCarryOn(t *testing.T) {
	s := newIdleStack(t)
	definitions := filepath.Join(testenv.Root(), "deploy/helm/decklog/crds")
	s.Kubectl(t, "", "apply", "-f", definitions)
	s.Kubectl(t, "", "wait", "--for=condition=Established", "-f", definitions)
	home, away := s.namedNamespace(t, "old-home"), s.namedNamespace(t, "old-away")
	s.restore(t, "testdata/copies-0.1.0.jsonl")
	versions := func() string {
		const each = "jsonpath={.items[*].metadata.resourceVersion}"
		return s.Kubectl(t, "", "-n", home, "get", "secrets", "-o", each) +
			s.Kubectl(t, "", "-n", away, "get", "secrets,configmaps", "-o", each, "--field-selector", "metadata.name!=generated")
	}
	before, generated := versions(), s.awaitData(t, away, "generated", pairs{"password": "one"})

	s.startCollector(t)
	s.startReplicator(t)
	s.Kubectl(t, "", "-n", home, "wait", "--for=condition=Ready", "--timeout=90s", "secretgenerator/generated")
	s.settle(t)
	if versions() != before {
		t.Error("the upgrade wrote to a copy or a generated Secret")
	}
	// A generated Secret's copy gains the marker that keeps it while generators cannot be listed.
	s.awaitSecret(t, away, "generated", func(c *corev1.Secret) bool {
		return c.Annotations["decklog.io/source-generator"] == "generated" && c.UID == generated.UID && maps.Equal(dataOf(c), dataOf(generated))
	})

	s.setValue(t, home, "part", "two")
	s.awaitValue(t, away, "renamed", "two")
	s.patchSecret(t, home, "whole", `{"metadata":{"labels":{"team":null}},"stringData":{"value":"two"}}`)
	if labels := s.awaitValue(t, away, "whole", "two").Labels; labels["team"] != "" {
		t.Errorf("the copy kept a label that its source lost: %v", labels)
	}
	s.Kubectl(t, "", "-n", home, "delete", "secretgenerator/generated", "--wait=false")
	s.Kubectl(t, "", "-n", home, "delete", "secrets,configmaps", "--all", "--wait=false")
	for _, name := range []string{"whole", "renamed", "generated"} {
		s.awaitAbsent(t, away, name)
	}
	s.Kubectl(t, "", "delete", "-f", definitions)
}
