package history_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// noteFilters are those that let a login for one namespace judge its answers.
const noteFilters = "_cursor._all.> _cursor.shop.> _kind._all.> _kind.shop.> _progress.> _heartbeat.> _recording.shop"

// shopPermissions are those that docs/subscribing.md gives, if notes is [noteFilters].
func shopPermissions(notes string) string {
	var allowed []string
	for _, consumer := range strings.Fields("shop shop-0 shop-1 shop-2 shop-3 shop-4 shop-5 shop-6 shop-7") {
		name := "DECKLOG_LOG_default." + consumer
		for _, filter := range strings.Fields("shop.> _gap.> _actor.shop.> _blob.shop.> " + notes) {
			allowed = append(allowed, "$JS.API.CONSUMER.CREATE."+name+".decklog.log.default."+filter)
		}
		allowed = append(allowed, "$JS.API.CONSUMER.INFO."+name, "$JS.API.CONSUMER.DELETE."+name, "$JS.API.CONSUMER.MSG.NEXT."+name, "$JS.ACK."+name+".*.*.*.*.*", "$JS.ACK.*.*."+name+".*.*.*.*.>")
	}
	return fmt.Sprintf(`{publish: ["%s"], subscribe: "_INBOX_shop.>"}`, strings.Join(allowed, `", "`))
}

func newShopFixture(t *testing.T, notes string) *fixture {
	shop := `{user: shop, password: s, permissions: ` + shopPermissions(notes) + `}`
	server := testenv.NewNATS(t, `authorization {users: [{user: admin, password: a}, `+shop+`]}`)
	f := &fixture{server: server, Writer: testlog.New(t, server.Connect(t, nats.UserInfo("admin", "a")), "default")}
	js := server.Connect(t, nats.UserInfo("shop", "s"), nats.CustomInboxPrefix("_INBOX_shop"), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	f.log = &history.Log{Source: history.Stream{JetStream: js, Cluster: "default", ConsumerName: "shop"}}
	return f
}

func TestALoginForOneNamespaceNeverPassesWhatItCannotJudge(t *testing.T) {
	t.Parallel()
	for notes, want := range map[string][2]string{
		noteFilters: {"", "silent"}, "_heartbeat.>": {"hidden: docs/subscribing.md", "hidden"},
	} {
		s := story{newShopFixture(t, notes), t}
		s.Now = time.Now().Add(-20 * time.Second)
		s.Start("shop")
		s.Watch("configmaps")
		s.Alive("one")
		s.Progress()
		s.state("", present, want[0])
		s.state("configmaps", present, want[0])
		// This login may not ask the collectors either.
		s.state("", history.Moment{Time: time.Now()}, want[1])
	}
}

func TestALoginForOneNamespaceReadsAllOfIt(t *testing.T) {
	t.Parallel()
	f := newShopFixture(t, noteFilters)
	started := f.Namespace(record.Started, "shop")
	first := f.StoreInPieces(f.Record(record.Created, "shop/widgets.example.com/a", `"size":1`), 50)
	f.Outage(record.Gap, time.Minute, "widgets.example.com")
	second := f.Put(record.Updated, "shop/widgets.example.com/a", `"size":2`)
	f.Put(record.Created, "bank/configmaps/private", "")
	f.Alive("one")
	shop := history.Query{Namespace: "shop"}

	wantRecords(t, "history", f.replay(t, shop), started, first, second)
	wantRecords(t, "state", f.state(t, shop, seq(first)), started, first)
	if entries := f.replay(t, history.Query{Namespace: "shop", Since: seq(second), WithBefore: true}); string(entries[0].Before) != string(first.Data) {
		t.Errorf("before is %s", entries[0].Before)
	}
	if got, _, err := f.log.Resolve(t.Context(), "shop", "widget,deploy"); fmt.Sprint(got) != "[widgets.example.com deployments.apps]" {
		t.Errorf("resolved %v, %v", got, err)
	}
	if warnings, err := f.log.Check(t.Context(), history.Query{Namespace: "shop", Since: seq(first)}); err != nil || len(warnings) != 1 || warnings[0].Cause != history.Gap {
		t.Errorf("want the gap alone, got %v, %v", warnings, err)
	}
	for _, namespace := range []string{"bank", ""} {
		if entries, err := history.Collect(f.log.Replay(t.Context(), history.Query{Namespace: namespace})); !errors.Is(err, history.ErrDenied) || len(entries) > 0 {
			t.Errorf("namespace %q gave %v, %v", namespace, entries, err)
		}
	}
	f.wantNoConsumers(t)

	var third record.Record
	got := take(t, f.log, history.Subscription{Name: "shop", Query: shop, Ready: func() { third = f.Put(record.Deleted, "shop/widgets.example.com/a", "") }}, 3, nil)
	wantRecords(t, "subscription", got, started, second, third)
}
