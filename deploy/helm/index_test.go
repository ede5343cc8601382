package chart

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/test/testenv"
)

const (
	questions = "decklog.index.default."
	// strayReply is a subject on which a test asks the index to answer, and it may not.
	strayReply = "_INBOX_replicator.stray"
)

// startIndex starts one pod of the index, with an empty volume.
func (r *release) startIndex(t *testing.T, ordinal int) *pod {
	t.Helper()
	return r.startPod(t, fmt.Sprintf("decklog-index-%d", ordinal), r.statefulSet(t, "decklog-index").Spec.Template.Spec)
}

// answered returns the index's count of the questions that it has answered.
func answered(t *testing.T, index *pod) string {
	t.Helper()
	metrics, err := testenv.Get(index.url("metrics") + "/metrics")
	testenv.Must(t, err)
	return regexp.MustCompile(`(?m)^decklog_index_requests_total{.*result="answered".*} [1-9].*`).FindString(metrics)
}

// awaitAnswer repeats a read until the index has had a part in it.
func awaitAnswer(t *testing.T, index *pod, read func()) {
	t.Helper()
	before := answered(t, index)
	testenv.Eventually(t, func() error {
		if read(); answered(t, index) == before {
			return errors.New("the index has answered nothing")
		}
		return nil
	})
}

func (r *release) checkIndex(t *testing.T, index *pod, shop, bank string) {
	reader, forwarder := shop+"_reader", "siem_forwarder"
	spy := r.connect(t, "index").Conn()
	asked, err := spy.SubscribeSync(questions + shop + ".>")
	testenv.Must(t, errors.Join(err, spy.FlushTimeout(testenv.Patience)))
	for _, login := range []string{"auditor", "ui", reader, forwarder} {
		args := []string{"history", "configmap/prices", "-n", shop}
		if login != "auditor" {
			args = append(args, "--consumer-name", login, "--nats-inbox-prefix", "_INBOX_"+login)
		}
		awaitAnswer(t, index, func() { shows(t, func() testenv.Result { return r.as(t, login, args...) }, "prices") })
	}
	question, err := asked.NextMsg(testenv.Patience)
	testenv.Must(t, errors.Join(err, asked.Unsubscribe()))

	for _, login := range []string{"collector", "replicator", "auditor", "ui", reader, forwarder} {
		r.natsRefuses(t, login, "subscribe "+questions+">", "subscribe "+question.Subject, "subscribe decklog.*.default.>",
			"subscribe _INBOX_index.>", "publish _INBOX.answer", "publish _INBOX_"+reader+".answer")
	}
	for _, login := range []string{reader, forwarder} {
		for _, filter := range forbiddenFilters(bank) {
			r.natsRefuses(t, login, "publish "+questions+filter)
		}
	}
	r.natsRefuses(t, "replicator", "publish "+question.Subject)
	r.natsRefuses(t, "index", "publish "+strayReply, "publish _INBOX_collector.any", "publish decklog.progress.default", "subscribe _INBOX.>")
	r.checkStrayReplies(t, reader, question)
}

// checkStrayReplies has a reader name reply subjects that the index may publish on and the reader may not, and some that neither may.
func (r *release) checkStrayReplies(t *testing.T, reader string, question *nats.Msg) {
	admin, replicator, asker := r.connect(t, "admin").Conn(), r.connect(t, "replicator").Conn(), r.connect(t, reader).Conn()
	consumer := logStream + ".stray"
	targets := map[string]*nats.Conn{
		"$JS.API.CONSUMER.DELETE." + consumer:                 admin,
		"$JS.API.CONSUMER.MSG.NEXT." + consumer:               admin,
		"decklog.log.default.elsewhere.core.configmaps.stray": admin,
		strayReply: replicator,
	}
	for target, listener := range targets {
		heard, err := listener.SubscribeSync(target)
		testenv.Must(t, errors.Join(err, listener.FlushTimeout(testenv.Patience)))
		testenv.Must(t, asker.PublishMsg(&nats.Msg{Subject: question.Subject, Reply: target, Header: question.Header, Data: question.Data}))
		// The answers to these come after that one.
		for range 10 {
			_, err := asker.RequestMsg(&nats.Msg{Subject: question.Subject, Header: question.Header, Data: question.Data}, testenv.Patience)
			testenv.Must(t, err)
		}
		testenv.Must(t, listener.FlushTimeout(testenv.Patience))
		if count, _, _ := heard.Pending(); count > 0 {
			t.Errorf("%s made the index publish on %s", reader, target)
		}
	}
}

func TestAnUpgradeAddsTheIndexAndItsPassword(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	values := fmt.Sprintf("audit: {namespaces: [%s], include: [services]}\nreplicator: {enabled: false}\n", r.namespace)
	r.install(t, values+"index: {enabled: false}")
	r.startJob(t, "credentials").awaitSuccess(t)
	before := r.secret(t, "decklog-credentials")
	if _, found := before["index"]; found {
		t.Fatal("there is a password for an index that does not run")
	}

	r.install(t, values+"index: {replicas: 2}")
	r.startJob(t, "credentials").awaitSuccess(t)
	after := r.secret(t, "decklog-credentials")
	if delete(after, "index"); !maps.EqualFunc(before, after, func(a, b []byte) bool { return string(a) == string(b) }) {
		t.Error("the other credentials changed")
	}
	r.startNATS(t)
	r.startJob(t, "setup").awaitSuccess(t)
	r.startDeployment(t, "decklog-collector").awaitReady(t)
	// Each replica answers by itself, from a volume of its own.
	for _, index := range []*pod{r.startIndex(t, 0), r.startIndex(t, 1)} {
		index.awaitReady(t)
		awaitAnswer(t, index, func() {
			shows(t, func() testenv.Result { return r.as(t, "auditor", "get", "services", "-n", r.namespace) }, "decklog-index")
		})
		index.Kill()
		index.hadEveryRight(t)
	}
}

// NATS does not start while a password is missing, so the index must not ask for one in a Secret that the chart does not keep.
func TestTheIndexRunsUnaskedOnlyWhereTheChartMakesItsLogin(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]bool{
		"{}":                                 true,
		"index: null":                        false,
		"audit: {enabled: false}":            false,
		"credentials: {existingSecret: own}": false,
		"nats: {external: {url: 'nats://nats', existingSecret: logins}}":   false,
		"nats: {tls: {serverSecret: tls, clientSecret: 'nats-{login}'}}":   false,
		"{credentials: {existingSecret: own}, index: {enabled: true}}":     true,
		"{index: {enabled: false}, monitoring: {alerts: {enabled: true}}}": false,
	} {
		manifests := succeeded(t, render(t, "decklog", values))
		if strings.Contains(manifests, "decklog-index") != want || strings.Contains(manifests, "key: index") != want {
			t.Errorf("%s: want the index and its password to be there: %t", values, want)
		}
	}
}
