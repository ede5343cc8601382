package forward

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func TestStatusShowsAForwarderThatDeliversNothing(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	// This log has no collector, so --strict always fails. Its message has every reason.
	expectStatus := func(line, problem string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			result := testenv.Decklog(t, "status", "--strict", "--nats-url", f.nats.URL)
			_, problems, _ := strings.Cut(result.Stderr, "forwarder siem ")
			if !strings.Contains(result.Stdout, line) || strings.TrimSpace(problems) != problem {
				return fmt.Errorf("want %q and %q: %+v", line, problem, result)
			}
			return nil
		})
	}
	answer := func(status int) { to.answerWith(func(context.Context, received, http.Header) int { return status }) }
	answer(http.StatusBadRequest)
	for i := range manyRefusals {
		f.change(record.Created, fmt.Sprint("shop/", i))
	}
	process, probes := f.start(to)
	expectStatus("refused and set aside: 3, the first is seq:1", "has set refused records aside")
	_, err := testenv.Get("http://" + probes + "/readyz")
	wantText(t, err, "the last 3 records were refused")
	testenv.Decklog(t, f.args(to, "--dismiss", "refused")...)
	process.AwaitReady(t, probes)

	answer(http.StatusUnauthorized)
	f.change(record.Created, "shop/a")
	expectStatus("the receiver answered 401", "cannot deliver")
	answer(http.StatusOK)
	expectStatus("siem: 0 records behind", "")
	wantText(t, testenv.Decklog(t, f.args(to, "--remove")...).Stderr, "is running")

	process.Kill()
	expectStatus("not running", "")
	f.change(record.Updated, "shop/a")
	expectStatus("siem: 1 records behind", "is not running, and records wait for it")
	wantText(t, testenv.Decklog(t, "forward", "--nats-url", f.nats.URL, "--name", "siem", "--remove").Stdout, "Removed siem")
	expectStatus("Storage", "")
}

// The first release's consumers acknowledge each record by itself, and hold no selection.
func TestAForwarderOfTheFirstReleaseCarriesOnInBatches(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	refused := f.change(record.Created, "shop/refused")
	for _, name := range []string{"unacknowledged", "b", "c"} {
		f.change(record.Created, "shop/"+name)
	}
	create := func(name, filter string, metadata map[string]string) jetstream.Consumer {
		consumer, err := f.js.CreateConsumer(t.Context(), testLog.Stream(), jetstream.ConsumerConfig{
			Durable: name, Description: "decklog subscription", FilterSubject: filter, Metadata: metadata,
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: refused + 1,
			AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 1, AckWait: 3 * time.Second,
		})
		testenv.Must(t, err)
		return consumer
	}
	create("siem-gaps", "decklog.log.default._gap.*.*", map[string]string{"decklog.refused.1": "created"})
	_, err := create("siem", "decklog.log.default.*.*.*.*", nil).Next()
	testenv.Must(t, err)

	f.start(to, "--batch", "2")
	to.expect(t, "created shop/unacknowledged", "created shop/b", "created shop/c")
	wantText(t, testenv.Decklog(t, f.args(to, "--resend", "refused")...).Stdout, "Sent 1: created")
	f.awaitSetAside()
}

func TestRefusalsThatAreAddedAndStruckAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.change(record.Created, "other/a")
	process, probes := f.start(to, "-n", "shop")
	process.AwaitReady(t, probes)
	var group errgroup.Group
	var kept []uint64
	for writer := range uint64(4) {
		list := f.notes()
		for i := uint64(0); i < 20; i += 2 {
			kept = append(kept, writer*100+i)
		}
		group.Go(func() (err error) {
			for i := uint64(0); i < 20 && err == nil; i++ {
				entry := history.Entry{Record: record.Record{Sequence: writer*100 + i, Type: record.Updated}}
				if _, err = list.addRefusal(t.Context(), entry); err == nil && i%2 == 1 {
					err = list.removeRefusals(t.Context(), entry.Sequence)
				}
			}
			return err
		})
	}
	testenv.Must(t, group.Wait())
	refused, err := f.notes().refusals(t.Context())
	if got := sequencesOf(refused); err != nil || !slices.Equal(got, kept) {
		t.Errorf("got %v, %v; want %v", got, err, kept)
	}
}
