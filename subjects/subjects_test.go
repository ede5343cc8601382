package subjects_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/decklog/decklog/subjects"
)

const log = subjects.Log("default")

func object(group, resource, name string) subjects.Object {
	return subjects.Object{Namespace: "shop", Kind: subjects.Kind{Group: group, Resource: resource}, Name: name}
}

func TestSubjectsAreSpelledAsDocumented(t *testing.T) {
	web := object("apps", "deployments", "web")
	for _, c := range [][2]string{
		{log.Object(web), "shop.apps.deployments.web"},
		{log.Object(object("", "configmaps", "kube-root-ca.crt")), "shop.core.configmaps.kube-root-ca_crt"},
		{log.Object(object("networking.k8s.io", "ingresses", "web")), "shop.networking_k8s_io.ingresses.web"},
		{log.Object(object("core", "things", "a_b *>ü:")), "shop.%63ore.things.a%5Fb%20%2A%3E%C3%BC:"},
		{log.Object(subjects.NamespaceObject("shop")), "shop.core.namespaces.shop"},
		{log.Filter(subjects.Object{Kind: web.Kind}), "*.apps.deployments.*"},
		{log.Namespace("shop"), "shop.>"},
		{log.Gap(web.Kind), "_gap.apps.deployments"},
		{log.Actor(web), "_actor.shop.apps.deployments.web"},
		{log.Blob("shop", "ab", 2), "_blob.shop.ab-2"},
		{log.Cursor(web.Kind, ""), "_cursor._all.deployments_apps"},
		{log.Coverage(web.Kind, "shop"), "_kind.shop.deployments_apps"},
	} {
		if want := "decklog.log.default." + c[1]; c[0] != want {
			t.Errorf("got %s, want %s", c[0], want)
		}
	}
}

// awkwardName draws from few pieces, so that near collisions are common.
func awkwardName(rng *rand.Rand) string {
	pieces := []string{"a", "A", ".", "_", "%", "%5F", "5F", "~", "*", ">", " ", "\r\n", "ü", "\xff", ":", "-"}
	name := strings.Repeat("x", []int{0, 0, 730, 760, 5000}[rng.IntN(5)])
	for range 1 + rng.IntN(5) {
		name += pieces[rng.IntN(len(pieces))]
	}
	return name
}

func TestAnyNameGivesALegalSubjectOfItsOwn(t *testing.T) {
	legal := regexp.MustCompile(`^[-A-Za-z0-9:_%~]{1,768}$`)
	rng := rand.New(rand.NewPCG(1, 2))
	names := map[string]string{}
	for range 5000 {
		want := object([]string{"", "core", "a.b"}[rng.IntN(3)], "roles", awkwardName(rng))
		token := subjects.Escape(want.Name)
		if !legal.MatchString(token) {
			t.Fatalf("%q gives the illegal token %q", want.Name, token)
		}
		if other, seen := names[token]; seen && other != want.Name {
			t.Fatalf("%q and %q share a token", other, want.Name)
		}
		names[token] = want.Name

		got, err := subjects.Parse(log.Object(want))
		if strings.Contains(token, "~") {
			want.Name = ""
		}
		if err != nil || got != (subjects.Address{Log: log, Object: want}) {
			t.Fatalf("parsed %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestParseRefusesForeignSubjects(t *testing.T) {
	for _, subject := range []string{
		"", "orders.new", "decklog.log.default", "decklog.log.default.shop.apps.deployments",
		"decklog.log.default.shop.apps.deployments.*", "decklog.log.default.shop.apps.deployments.%61",
		"decklog.log.default.shop.apps.deployments.%2", "decklog.log.default._gap.apps",
	} {
		if address, err := subjects.Parse(subject); err == nil {
			t.Errorf("%q parsed as %+v", subject, address)
		}
	}
}

func TestClusterNamesAreDNSLabels(t *testing.T) {
	for name, valid := range map[string]bool{"default": true, "prod-1": true, "": false, "a.b": false, "Prod": false, "*": false, "a\n": false} {
		if err := subjects.CheckCluster(name); (err == nil) != valid {
			t.Errorf("CheckCluster(%q) = %v", name, err)
		}
	}
}
