package generator

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/replicator/internal/generator/v1alpha1"
)

func TestConsentMatchesWholeNames(t *testing.T) {
	for list, want := range map[string]bool{
		"pay": true, "a, pay": true, "a\npay\n": true, "p*": true, "*": true, "shop/pay": true,
		"": false, "repay": false, "pay-test": false, "other/pay": false, "*, !pay": false, "!pay *": false, "pay, [": false, "true": false,
	} {
		secret := &metav1.ObjectMeta{Namespace: "shop", Annotations: map[string]string{allowAnnotation: list}}
		if got := allows(secret, "pay"); got != want {
			t.Errorf("%q allows pay: %t, want %t", list, got, want)
		}
	}
}

func TestOnlyGeneratorsInALoopAreRefused(t *testing.T) {
	reads := func(name, input string) *v1alpha1.SecretGenerator {
		return newGenerator(t, name, `fields: [{key: k, secretKeyRef: {name: `+input+`}}]`)
	}
	all := []*v1alpha1.SecretGenerator{reads("self", "self"), reads("a", "b"), reads("b", "c"), reads("c", "a"), reads("tail", "a"),
		reads("plain", "other")}
	for i, g := range all {
		if err := checkLoop(g, all); (err != nil) != (i < 4) {
			t.Errorf("%s: %v", g.Name, err)
		}
	}
}
