package policy

import (
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/core/feed"
)

func TestEveryAnnotationThatIsReadIsPlainInTheFeed(t *testing.T) {
	for _, key := range []string{
		ReplicateTo, ReplicateToMatching, ReplicateKeys, ReplicateAs, ReplicateMetadata, PullableBy, DeletionPolicy, Adopt, AcceptFrom,
		KubedSync, KubedContexts, feed.PullFrom, feed.Reflects, feed.ReplicateFrom,
		ReflectionAllowed, reflectionAllowedIn, reflectionAllowedIn + "-selector", reflectionAuto, reflectionAutoTarget,
		reflectionAutoTarget + "-selector",
		mittwaldTo, mittwaldToMatching, mittwaldAllowed, mittwaldAllowedIn, mittwaldStripLabels, mittwaldKeepOwners,
	} {
		if !feed.IsPlain(key) {
			t.Errorf("%s is digested", key)
		}
	}
}

func TestPatternsThatCannotBeUsedAreFaultsAndMatchNothing(t *testing.T) {
	for _, test := range []struct{ key, list, fault string }{
		{reflectionAutoTarget, "*", "Go can read"},
		{reflectionAutoTarget, "(?!dev).*", "look-around"},
		{reflectionAutoTarget, "[[:alpha:]]+", "classes within classes"},
		{reflectionAutoTarget, "[a-z-[aeiou]]+", "classes within classes"},
		{reflectionAutoTarget + "-selector", "n>1", "not a label selector"},
		{mittwaldTo, "dev(", "Go can read"},
		{mittwaldTo, strings.Repeat("x{1000},", 100), "too large"},
		{mittwaldToMatching, "tls in (dev", "not a label selector"},
	} {
		asked, err := AllDialects().Parse(annotate(ReflectionAllowed, "true", reflectionAuto, map[bool]string{true: "true"}[strings.HasPrefix(
			test.key, feed.ReflectorPrefix)], test.key, test.list))
		if err != nil || len(asked.Faults) != 1 || !strings.Contains(asked.Faults[0], test.fault) {
			t.Fatalf("%.40s: %+v, %v", test.list, asked, err)
		}
		for _, namespace := range someNamespaces() {
			if asked.Selects(namespace) {
				t.Errorf("%.40s selects %s", test.list, namespace.Name)
			}
		}
	}
}

func TestAListThatMatchesNothingSaysWhy(t *testing.T) {
	for list, advice := range map[string]string{"team-*": "team-.*", "dev[0-9]{1,3}": "split at every comma", "prod": "when one does"} {
		asked, err := AllDialects().Parse(annotate(mittwaldTo, list))
		if err != nil || !strings.Contains(strings.Join(asked.Hints(someNamespaces()), ""), advice) {
			t.Errorf("%s: %v, %v", list, asked.Hints(someNamespaces()), err)
		}
	}
}

func TestOperatorsOwnershipMarksStayOffCopies(t *testing.T) {
	for key, want := range map[string]bool{
		"strimzi.io/cluster": true, "objectset.rio.cattle.io/hash": true, "reconcile.external-secrets.io/created-by": true,
		"sealedsecrets.bitnami.com/managed": true, "eck.k8s.elastic.co/owner-name": true, "team": false, "cnpg.io/reload": false,
	} {
		if new(Rules).Strips(key) != want {
			t.Errorf("%s: stripped should be %t", key, want)
		}
	}
}
