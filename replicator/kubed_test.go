package replicator_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/decklog/decklog/internal/test/testenv"
)

const (
	kubedSync     = "kubed.appscode.com/sync"
	kubedContexts = "kubed.appscode.com/sync-contexts"
	kubedOrigin   = "kubed.appscode.com/origin"
)

func kubedLabels(namespace, name, cluster string) pairs {
	return pairs{kubedOrigin + ".name": name, kubedOrigin + ".namespace": namespace, kubedOrigin + ".cluster": cluster}
}

func TestKubed(t *testing.T) {
	newStack(t, "--source-namespaces=*", "--kubed-cluster-name=prod").subtests(t, map[string]func(*testing.T, *stack){
		"an empty annotation reaches everywhere": kubedReachesEverywhere,
		"naming two namespaces works or is told": kubedTwoNamespaces,
		"an invalid selector stops only itself":  kubedInvalidSelector,
	})
}

func kubedReachesEverywhere(t *testing.T, s *stack) {
	home := s.namespace(t)
	source := newSecret(home, "everywhere", "v", pairs{kubedSync: "", kubedContexts: "", "note": "kept"})
	source.Type, source.Labels = "example.com/custom", pairs{"team": "kept"}
	source = s.create(t, source)
	copied := s.awaitValue(t, "kube-system", "everywhere", "v")
	want := []string{kubedOrigin, kubedOrigin + ".cluster", kubedOrigin + ".name", kubedOrigin + ".namespace", "note", "team"}
	if copied.Type != source.Type || !slices.Equal(foreignKeys(copied.ObjectMeta), want) {
		t.Errorf("the copy is %s", copied)
	}
	var origin corev1.ObjectReference
	testenv.Must(t, json.Unmarshal([]byte(copied.Annotations[kubedOrigin]), &origin))
	if origin != (corev1.ObjectReference{APIVersion: "v1", Kind: "Secret", Namespace: home, Name: source.Name, UID: source.UID}) {
		t.Errorf("the origin is %+v", origin)
	}
	for key, value := range kubedLabels(home, source.Name, "prod") {
		if copied.Labels[key] != value {
			t.Errorf("the labels are %v", copied.Labels)
		}
	}
	late := s.namespace(t)
	s.awaitValue(t, late, "everywhere", "v")
	s.assertUntouched(t, source)
	s.patchSecret(t, home, "everywhere", `{"metadata":{"annotations":null}}`)
	s.awaitAbsent(t, "kube-system", "everywhere")
	s.awaitAbsent(t, late, "everywhere")
	s.awaitIdle(t)
}

func kubedTwoNamespaces(t *testing.T, s *stack) {
	tls := testenv.UniqueName("tls")
	home, dev, dev2 := s.namespace(t), s.CreateNamespace(t, "dev", pairs{tls: "dev"}, nil),
		s.CreateNamespace(t, "dev2", pairs{tls: "dev2"}, nil)
	annotated := s.CreateNamespace(t, "ns", nil, pairs{tls: "staging"})
	s.createSecret(t, home, "repeated", "v", pairs{kubedSync: tls + "=dev," + tls + "=dev2"})
	s.createSecret(t, home, "comma", "v", pairs{kubedSync: tls + "=dev,dev2"})
	s.createSecret(t, home, "annotation", "v", pairs{kubedSync: tls + "=staging"})

	s.awaitValue(t, dev, "repeated", "v")
	s.awaitValue(t, dev2, "repeated", "v")
	s.awaitEvent(t, home, "repeated", "SelectorReinterpreted", tls+" in (dev,dev2)")
	s.awaitEvent(t, home, "comma", "NothingMatched", tls+" in (dev,dev2)")
	s.awaitEvent(t, home, "annotation", "NothingMatched", annotated, "kubectl label")
	s.assertAbsent(t, dev, "comma")
	s.assertAbsent(t, annotated, "annotation")
}

func kubedInvalidSelector(t *testing.T, s *stack) {
	label := testenv.UniqueName("tls")
	home, early := s.namespace(t), s.CreateNamespace(t, "ns", pairs{label: "dev"}, nil)
	for _, name := range []string{"broken", "sound"} {
		s.createSecret(t, home, name, "v", pairs{kubedSync: label + "=dev"})
	}
	kept := s.awaitValue(t, early, "broken", "v")
	s.patchSecret(t, home, "broken", annotation(kubedSync, label+" in (dev"))
	s.awaitEvent(t, home, "broken", "InvalidAnnotation", kubedSync)
	s.awaitValue(t, s.CreateNamespace(t, "ns", pairs{label: "dev"}, nil), "sound", "v")
	s.assertUntouched(t, kept)
}

func TestMovingFromKubed(t *testing.T) {
	s := newIdleStack(t)
	label := testenv.UniqueName("tls")
	selected := func() string { return s.CreateNamespace(t, "ns", pairs{label: "yes"}, nil) }
	home, empty := selected(), selected()
	stamped := func(namespace, value, cluster string, annotations pairs) *corev1.Secret {
		secret := newSecret(namespace, "tls", value, annotations)
		secret.Labels = kubedLabels(home, "tls", cluster)
		secret.Labels["app.kubernetes.io/instance"], secret.Annotations["argocd.argoproj.io/tracking-id"] = "app", "app"
		return s.create(t, secret)
	}
	// kubed labels a source too, when its own namespace matches.
	source := stamped(home, "new", "prod", pairs{kubedSync: label})
	var adoptable []*corev1.Secret
	for _, cluster := range []string{"prod", "", "unicorn"} {
		adoptable = append(adoptable, stamped(selected(), "old", cluster, pairs{}))
	}
	foreign, stray := stamped(selected(), "old", "elsewhere", pairs{}), stamped(s.namespace(t), "old", "prod", pairs{})

	flags := []string{"--kubed-cluster-name", "prod", "--config-source-namespace", home}
	plan := testenv.Decklog(t, append([]string{"plan", "--kubeconfig", s.Kubeconfig, "-n", home}, flags...)...)
	for _, line := range []string{
		"create    " + empty + "/tls", "adopt     " + adoptable[0].Namespace + "/tls", "conflict  " + foreign.Namespace + "/tls",
		"leave     " + stray.Namespace + "/tls",
		"1 to create, 0 to change, 3 to adopt, 0 to delete, 0 refused, 1 in conflict, 0 in sync.",
	} {
		if plan.Status != 0 || !strings.Contains(plan.Stdout, line) {
			t.Errorf("no %q in %+v", line, plan)
		}
	}
	s.assertAbsent(t, empty, "tls")
	s.assertUntouched(t, adoptable...)

	s.startCollector(t)
	s.startReplicator(t, flags...)
	for _, left := range adoptable {
		adopted := s.awaitValue(t, left.Namespace, "tls", "new")
		if want := []string{kubedOrigin, kubedOrigin + ".cluster", kubedOrigin + ".name", kubedOrigin + ".namespace"}; adopted.UID != left.UID ||
			!slices.Equal(foreignKeys(adopted.ObjectMeta), want) {
			t.Errorf("%s became %s", left, adopted)
		}
	}
	s.awaitEvent(t, home, "tls", "Conflict", foreign.Namespace, "--kubed-cluster-name")
	s.awaitEvent(t, home, "tls", "LeftAlone", stray.Namespace)
	s.assertUntouched(t, source)
	s.createSecret(t, empty, "outsider", "v", pairs{kubedSync: label})
	s.awaitEvent(t, empty, "outsider", "Refused", "sources may not live in "+empty)
	s.deleteSecret(t, empty, "outsider")

	// What is left is a Secret with kubed's labels, which must not count as a copy.
	s.killReplicators(t)
	source = s.patchSecret(t, home, "tls", `{"metadata":{"annotations":null}}`)
	s.startReplicator(t, flags...)
	for _, left := range adoptable {
		s.awaitAbsent(t, left.Namespace, "tls")
	}
	s.awaitIdle(t)
	s.assertUntouched(t, source, foreign, stray)
}

func TestSyncContexts(t *testing.T) {
	s := newIdleStack(t)
	far := cluster{testenv.NewControlPlane(t, testenv.Options{})}
	home, inbox := s.namespace(t), far.namespace(t)
	far.namedNamespace(t, home)
	tenant := s.namespace(t)

	contexts, err := clientcmd.LoadFromFile(far.Kubeconfig)
	testenv.Must(t, err)
	own := contexts.Contexts[contexts.CurrentContext]
	cut := testenv.NewProxy(t, far.Address)
	cut.Refuse(true)
	contexts.Clusters["cut"] = &clientcmdapi.Cluster{Server: "https://" + cut.Address,
		CertificateAuthority: contexts.Clusters[own.Cluster].CertificateAuthority}
	// client-go spends ten seconds on a connection that is cut, and reports this failure at once.
	sick := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(sick.Close)
	contexts.Clusters["sick"] = &clientcmdapi.Cluster{Server: sick.URL}
	contexts.Contexts = map[string]*clientcmdapi.Context{
		"same": own, "alias": own,
		"inbox":  {Cluster: own.Cluster, AuthInfo: own.AuthInfo, Namespace: inbox},
		"cut":    {Cluster: "cut", AuthInfo: own.AuthInfo, Namespace: "default"},
		"sick":   {Cluster: "sick"},
		"broken": {Cluster: "undefined"},
	}
	path := filepath.Join(t.TempDir(), "contexts")
	testenv.Must(t, clientcmd.WriteToFile(*contexts, path))
	for _, namespace := range []string{home, inbox, "default"} {
		far.patchNamespace(t, namespace, annotation("decklog.io/accept-from", home))
	}
	far.namedNamespace(t, tenant)

	s.createSecret(t, home, "db", "first", pairs{kubedContexts: " cut, same ,inbox,sick,typo"})
	s.createSecret(t, home, "doomed", "v", pairs{kubedContexts: "same"})
	s.createSecret(t, tenant, "db", "v", pairs{kubedContexts: "same"})
	s.startCollector(t)
	s.startReplicator(t, "--kubeconfig-file", path)
	far.awaitValue(t, home, "db", "first")
	far.awaitValue(t, inbox, "db", "first")
	far.awaitValue(t, home, "doomed", "v")
	s.awaitEvent(t, home, "db", "UnknownContext", "typo")
	s.awaitEvent(t, home, "db", "CopyFailed", `context "sick"`)
	s.awaitEvent(t, tenant, "db", "Refused", "other clusters are protected")
	far.assertAbsent(t, tenant, "db")

	cut.Refuse(false)
	s.setValue(t, home, "db", "second")
	for _, namespace := range []string{home, inbox, "default"} {
		far.awaitValue(t, namespace, "db", "second")
	}
	s.patchSecret(t, home, "db", annotation(kubedContexts, "same"))
	far.awaitAbsent(t, inbox, "db")

	// The other cluster's own decklog finds no source for these copies, and must leave them.
	plan := testenv.Decklog(t, "plan", "--kubeconfig", far.Kubeconfig)
	if !strings.HasPrefix(plan.Stdout, "0 to create, 0 to change, 0 to adopt, 0 to delete") {
		t.Errorf("there, plan says %+v", plan)
	}

	s.replicators[0].Kill()
	s.deleteSecret(t, home, "doomed")
	plan = testenv.Decklog(t, "plan", "--kubeconfig", s.Kubeconfig, "--kubeconfig-file", path, "-n", home)
	if line := fmt.Sprintf("delete    %s/doomed in context same", home); !strings.Contains(plan.Stdout, line) {
		t.Errorf("no %q in %+v", line, plan)
	}
	s.startReplicator(t, "--kubeconfig-file", path, "--sweep-interval", "1s")
	far.awaitAbsent(t, home, "doomed")
	edited := far.setValue(t, home, "db", "edited")
	if far.awaitValue(t, home, "db", "second").UID != edited.UID {
		t.Error("the copy was not restored in place")
	}
}
