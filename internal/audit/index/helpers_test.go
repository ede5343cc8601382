package index_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/index"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// settingsVariable makes the test binary run an index, which a test can then kill.
const settingsVariable = "DECKLOG_TEST_INDEX"

type settings struct {
	URL, Cluster, Folder string
	KeepFree             uint64
}

func TestMain(m *testing.M) {
	if text := os.Getenv(settingsVariable); text != "" {
		if err := runIndex(text); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func runIndex(text string) error {
	var s settings
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	conn, err := nats.Connect(s.URL, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	if err != nil {
		return err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	return index.New(index.Config{
		JetStream: js, Cluster: s.Cluster, Folder: s.Folder, KeepFree: s.KeepFree,
		ExpireInterval: 50 * time.Millisecond, Log: zerolog.New(os.Stderr).Level(zerolog.InfoLevel),
	}).Run(ctx)
}

// Of these logins, "indexed" can get messages from the index alone, and "old" from the stream alone.
const logins = `no_auth_user: admin, authorization {users: [
	{user: admin, password: admin}
	{user: indexed, password: indexed, permissions: {publish: ["$JS.API.STREAM.INFO.*", "decklog.index.>", "decklog.progress.*"]}}
	{user: old, password: old, permissions: {publish: {deny: ["decklog.index.>", "$JS.API.STREAM.>"]}}}
	{user: shop, password: shop, permissions: {publish: [
		"decklog.index.default.shop.>", "decklog.index.default._actor.shop.>",
		"$JS.API.CONSUMER.CREATE.*.*.decklog.log.default._gap.>", "$JS.API.CONSUMER.DELETE.>"
	]}}
]}`

// fixture is a server with a log, and the folder of its index.
type fixture struct {
	*testlog.Writer
	settings
	t      *testing.T
	server *testenv.NATS
	js     jetstream.JetStream
	index  *testenv.Process
}

// newFixture allows only small messages, so that short answers have several pages.
func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureOn(t, testenv.NewNATS(t, logins, "max_payload: 32KB"))
}

func fixtureOn(t *testing.T, server *testenv.NATS) *fixture {
	js := server.Connect(t)
	return &fixture{
		Writer: testlog.New(t, js, "default"), t: t, server: server, js: js,
		settings: settings{URL: server.URL, Cluster: "default", Folder: t.TempDir()},
	}
}

// start starts the index, after a shell's command if one is given.
func (f *fixture) start(shell ...string) {
	self, err := os.Executable()
	testenv.Must(f.t, err)
	text, err := json.Marshal(f.settings)
	testenv.Must(f.t, err)
	script := strings.Join(append(shell, `exec "$0"`), " && ")
	f.index = testenv.Start(f.t, "/bin/sh", []string{"-c", script, self}, settingsVariable+"="+string(text))
}

func (f *fixture) await() {
	f.t.Helper()
	testlog.AwaitIndex(f.t, f.js, f.Log)
}

func (f *fixture) login(user string) jetstream.JetStream {
	return f.server.Connect(f.t, nats.UserInfo(user, user), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

func (f *fixture) source(user string) history.Stream {
	return history.Stream{JetStream: f.login(user), Cluster: "default"}
}

// fill stores records of ten ConfigMaps in shop, and returns their sequences.
func (f *fixture) fill(count int) (sequences []uint64) {
	for i := range count {
		sequences = append(sequences, f.Put(record.Updated, fmt.Sprint("shop/configmaps/c", i%10), "").Sequence)
	}
	return sequences
}

// wantShop fails unless a source has exactly these records in shop.
func (f *fixture) wantShop(source history.Source, want []uint64) {
	f.t.Helper()
	var got []uint64
	for entry, err := range (&history.Log{Source: source}).Replay(f.t.Context(), history.Query{Namespace: "shop"}) {
		testenv.Must(f.t, err)
		got = append(got, entry.Sequence)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Fatalf("shop has the records %v, want %v", got, want)
	}
}

// expire leaves the newest messages in the log, as its retention would.
func (f *fixture) expire(keep int64) {
	config := f.Stream.CachedInfo().Config
	limited := config
	limited.MaxMsgs, limited.Discard = keep, jetstream.DiscardOld
	for _, config := range []jetstream.StreamConfig{limited, config} {
		_, err := f.js.UpdateStream(f.t.Context(), config)
		testenv.Must(f.t, err)
	}
}

// backUp returns a function that puts the log back as it is now.
func (f *fixture) backUp() (restore func()) {
	backup, writer := testenv.BackUp(f.t, f.js, f.Log.Stream()), f.Clone()
	return func() {
		testenv.Must(f.t, f.js.DeleteStream(f.t.Context(), f.Log.Stream()))
		testenv.Restore(f.t, f.js, f.Log.Stream(), backup)
		now := f.Now
		f.Writer = writer.Clone()
		f.Now = now
	}
}
