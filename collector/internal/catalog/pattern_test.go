package catalog_test

import (
	"testing"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func TestTypesAsKubectlTakesThem(t *testing.T) {
	ingress := record.Coverage{Kind: subjects.Kind{Group: "networking.k8s.io", Resource: "ingresses"}, KindName: "Ingress", ShortNames: []string{"ing"}}
	pod := record.Coverage{Kind: subjects.Kind{Resource: "pods"}, KindName: "Pod"}
	for text, want := range map[string][2]bool{
		"ing": {true, false}, " Ingress ": {true, false}, "ingresses.networking.k8s.io": {true, false}, "ingresses.v1.networking.k8s.io": {true, false},
		"ing.networking": {true, false}, "*.k8s.io": {true, false}, "ingresses.extensions": {},
		"pod": {false, true}, "pods.v1": {false, true}, "pods.core": {false, true}, "pods.metrics.k8s.io": {}, "*": {true, true},
	} {
		pattern, err := catalog.ParsePattern(text)
		if got := [2]bool{pattern.Matches(ingress), pattern.Matches(pod)}; err != nil || got != want {
			t.Errorf("%q matches %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "apps/v1", "[a"} {
		if _, err := catalog.ParsePattern(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
