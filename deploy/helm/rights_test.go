package chart

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/test/testenv"
)

const logStream = "DECKLOG_LOG_default"

func (r *release) connect(t *testing.T, login string) jetstream.JetStream {
	t.Helper()
	inbox := "_INBOX_" + login
	if login == "auditor" {
		inbox = "_INBOX"
	}
	return testenv.Connect(t, r.natsURL(), nats.UserInfo(login, r.entry(t, "decklog-credentials", login)),
		nats.CustomInboxPrefix(inbox), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

// natsRefuses checks actions such as "publish SUBJECT" and "subscribe SUBJECT".
func (r *release) natsRefuses(t *testing.T, login string, actions ...string) {
	t.Helper()
	conn := r.connect(t, login).Conn()
	for _, action := range actions {
		verb, subject, _ := strings.Cut(action, " ")
		var err error
		if verb == "publish" {
			err = conn.Publish(subject, []byte("{}"))
		} else {
			_, err = conn.SubscribeSync(subject)
		}
		testenv.Must(t, err)
		testenv.Must(t, conn.FlushTimeout(testenv.Patience))
		if refusal := fmt.Sprint(conn.LastError()); !strings.Contains(refusal, "Violation") || !strings.Contains(refusal, `"`+subject+`"`) {
			t.Errorf("%s may %s", login, action)
		}
	}
}

// kubeRefuses checks actions such as "get pods/exec" and "patch deployments.apps". An empty namespace means all.
func (r *release) kubeRefuses(t *testing.T, account, namespace string, actions ...string) {
	t.Helper()
	for _, action := range actions {
		attributes := &authorizationv1.ResourceAttributes{Namespace: namespace}
		attributes.Verb, attributes.Resource, _ = strings.Cut(action, " ")
		attributes.Resource, attributes.Subresource, _ = strings.Cut(attributes.Resource, "/")
		attributes.Resource, attributes.Group, _ = strings.Cut(attributes.Resource, ".")
		review, err := r.plane.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:" + r.namespace + ":" + account, ResourceAttributes: attributes},
		}, metav1.CreateOptions{})
		if testenv.Must(t, err); review.Status.Allowed {
			t.Errorf("%s may %s", account, action)
		}
	}
}

func (r *release) checkKubernetesRefusals(t *testing.T, namespace string) {
	r.kubeRefuses(t, "decklog-collector", namespace, "get pods/exec", "get secrets", "create configmaps", "update secrets", "patch deployments.apps", "delete pods", "create events")
	r.kubeRefuses(t, "decklog-collector", "", "get nodes/proxy", "get namespaces", "update namespaces")
	r.kubeRefuses(t, "decklog-replicator", namespace, "watch secrets", "deletecollection secrets", "list pods", "create serviceaccounts/token", "update secretgenerators.decklog.io", "update namespaces")
	r.kubeRefuses(t, "decklog-ui", namespace, "list secrets", "list configmaps", "list namespaces")
	r.kubeRefuses(t, "decklog-credentials", r.namespace, "get secrets", "list secrets", "update secrets", "delete secrets")
	r.kubeRefuses(t, "decklog-credentials", namespace, "create secrets")
}

func (r *release) checkNATSRefusals(t *testing.T, shop, bank string) {
	reader, forwarder := shop+"_reader", "siem_forwarder"
	erase := []string{"subscribe >", "publish $JS.API.CONSUMER.DURABLE.CREATE." + logStream + ".any"}
	for _, api := range []string{"UPDATE", "DELETE", "PURGE", "MSG.DELETE", "CREATE", "RESTORE", "SNAPSHOT"} {
		erase = append(erase, "publish $JS.API.STREAM."+api+"."+logStream)
	}
	write := "publish decklog.log.default." + shop + ".core.configmaps.forged"
	for _, login := range []string{"collector", "replicator", "auditor", "ui", "index", reader, forwarder} {
		r.natsRefuses(t, login, erase...)
		if login != "collector" {
			r.natsRefuses(t, login, write, "publish decklog.sync.default.forged", "subscribe _INBOX_collector.>")
		}
		if login != forwarder {
			theirs := logStream + "." + forwarder
			r.natsRefuses(t, login, "publish $JS.API.CONSUMER.DELETE."+theirs, "publish $JS.API.CONSUMER.MSG.NEXT."+theirs)
			// The server takes each of these for an acknowledgement to the forwarder's consumer.
			for _, rest := range []string{"1.1", logStream + "." + reader, "DECKLOG_SYNC_default.replicator"} {
				r.natsRefuses(t, login, "publish $JS.ACK."+theirs+"."+rest+".1.1.1")
			}
		}
	}
	r.natsRefuses(t, "replicator", "publish $JS.API.STREAM.MSG.GET."+logStream, "publish $JS.API.CONSUMER.CREATE."+logStream+".any")

	create := "publish $JS.API.CONSUMER.CREATE." + logStream + "." + reader + "-0"
	r.natsRefuses(t, reader, create, "subscribe decklog.live.default.>", "subscribe decklog.log.default."+bank+".>", "subscribe _INBOX.>",
		"publish $JS.API.STREAM.INFO."+logStream, "publish $JS.API.STREAM.MSG.GET."+logStream, "publish $JS.API.DIRECT.GET."+logStream,
		"publish $JS.API.CONSUMER.MSG.NEXT."+logStream+"."+bank+"_reader-0")
	for _, filter := range forbiddenFilters(bank) {
		r.natsRefuses(t, reader, create+".decklog.log.default."+filter)
	}

	if conn, err := nats.Connect(r.natsURL()); err == nil {
		conn.Close()
		t.Error("NATS lets in a client without a login")
	}
}

// forbiddenFilters are the ends of filters that a login for one namespace may not read, given another namespace.
func forbiddenFilters(other string) []string {
	return []string{
		">", "*.>", "*.*.*.*", other + ".>", "_actor.>", "_actor." + other + ".>", "_blob." + other + ".>", "_seal.>", ":cluster.>", "_recording.>",
		"_recording.*", "_recording." + other, "_kind.>", "_kind." + other + ".>", "_cursor.>", "_cursor." + other + ".>",
	}
}

// checkRepliesStayOutOfLog covers a way to write that permissions do not: NATS answers on any reply subject.
func (r *release) checkRepliesStayOutOfLog(t *testing.T, shop string) {
	const target = "decklog.log.default.elsewhere.core.configmaps.reply"
	for login, request := range map[string]string{
		"replicator":     "$JS.API.STREAM.INFO.DECKLOG_SYNC_default",
		"auditor":        "$JS.API.STREAM.INFO." + logStream,
		shop + "_reader": "$JS.API.CONSUMER.INFO." + logStream + "." + shop + "_reader",
	} {
		conn := r.connect(t, login).Conn()
		testenv.Must(t, conn.PublishRequest(request, target, nil))
		// The answers to these come after that one.
		for range 10 {
			_, err := conn.Request(request, nil, testenv.Patience)
			testenv.Must(t, err)
		}
	}
	// The collector shares the streams' account, where an answer could pass for a request.
	collector := r.connect(t, "collector").Conn()
	testenv.Must(t, collector.PublishRequest("$JS.API.STREAM.INFO."+logStream, "$JS.API.STREAM.DELETE."+logStream, nil))
	testenv.Must(t, collector.FlushTimeout(testenv.Patience))
	if refusal := fmt.Sprint(collector.LastError()); !strings.Contains(refusal, "Reply") {
		t.Errorf("a reply to the JetStream API gave: %s", refusal)
	}
	stream, err := r.connect(t, "admin").Stream(t.Context(), logStream)
	testenv.Must(t, err)
	info, err := stream.Info(t.Context(), jetstream.WithSubjectFilter(target))
	if testenv.Must(t, err); len(info.State.Subjects) > 0 {
		t.Errorf("replies were stored in the log: %v", info.State.Subjects)
	}
}
