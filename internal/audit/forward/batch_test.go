package forward

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func TestOnlyTheRecordAtFaultIsSetAside(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.change(record.Created, "shop/a")
	refused := f.change(record.Created, "shop/refused")
	f.change(record.Updated, "shop/a")
	unprintable := f.changeTo(record.Created, "shop/unprintable", "", "7")
	f.change(record.Created, "shop/unwanted")
	f.change(record.Created, "shop/b")
	to.answerWith(func(_ context.Context, e received, _ http.Header) int {
		if strings.HasSuffix(e.Subject, "refused") {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	template := writeFile(t, "\ufeff"+`{{range .}}{{$_ := len .data.data}}{{end}}{{toJson .}}`+"\r\n")
	process, _ := f.start(to, "--since", "seq:1", "--batch", "10", "--template", template, "--content-type", "text/x-events", "cm/!unwanted")
	to.expect(t, "created shop/a", "updated shop/a", "created shop/b")
	f.awaitSetAside(refused, unprintable)
	wantText(t, process.Stderr(), "answered 400", "error calling len")
	wantText(t, to.events()[0].header.Get("Content-Type"), "text/x-events")
	wantText(t, string(to.events()[0].body), "9007199254740993")
}

func TestRequestsOverlapAndACleanStopRepeatsNone(t *testing.T) {
	t.Parallel()
	const parallel, records = 4, 200
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	for i := range records {
		f.change(record.Updated, fmt.Sprint("shop/", i%20))
	}
	// No request is answered until as many as are allowed are open.
	var mu sync.Mutex
	open, overlapping := 0, make(chan struct{})
	to.answerWith(func(ctx context.Context, _ received, _ http.Header) int {
		mu.Lock()
		if open++; open == parallel {
			close(overlapping)
		}
		mu.Unlock()
		select {
		case <-overlapping:
		case <-ctx.Done():
		}
		time.Sleep(5 * time.Millisecond)
		return http.StatusOK
	})
	args := []string{"--since", "seq:1", "--batch", "3", "--parallel", fmt.Sprint(parallel)}
	process, _ := f.start(to, args...)
	select {
	case <-overlapping:
	case <-time.After(testenv.Patience):
		t.Fatal("the requests do not overlap")
	}
	if status := process.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	process, _ = f.start(to, args...)
	testenv.Eventually(t, func() error {
		if got := len(to.events()); got < records {
			return fmt.Errorf("only %d records", got)
		}
		return nil
	})
	process.Stop()
	distinct := map[string]bool{}
	for _, e := range to.events() {
		distinct[e.Sequence] = true
		wantText(t, e.header.Get("Content-Type"), "application/cloudevents-batch+json")
	}
	if len(distinct) != records || len(to.events()) != records {
		t.Errorf("%d arrivals of %d records, want %d of each", len(to.events()), len(distinct), records)
	}
}

func TestPreviewSendsAndStoresNothing(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.changeTo(record.Created, "shop/a", "", `{"x":"1"}`)
	f.gap()
	f.changeTo(record.Updated, "shop/a", "", `{"x":"2"}`)
	f.changeTo(record.Created, "shop/b", "", "7")

	result := testenv.Decklog(t, "forward", "--nats-url", f.nats.URL, "--dry-run", "--template", "slack", "--until", "seq:3")
	lines := strings.Split(strings.TrimSpace(result.Stdout), "\n")
	if result.Status != 0 || len(lines) != 3 {
		t.Fatalf("%+v", result)
	}
	wantText(t, lines[1], "changes to configmaps may be missing")
	wantText(t, lines[2], `shop/configmaps/a updated\n• data.x: 1 → 2`)

	template := writeFile(t, "{{range .}}{{.subject}}={{.data.data.x}} {{end}}")
	result = testenv.Decklog(t, f.args(to, "--dry-run", "--gaps=false", "--batch", "5", "--template", template)...)
	if result.Status != 1 || result.Stdout != "shop/configmaps/a=1 \nshop/configmaps/a=2 \n" {
		t.Errorf("%+v", result)
	}
	wantText(t, result.Stderr, "1 of 3 records would be set aside", "is not JSON")
	info, err := f.stream.Info(t.Context())
	testenv.Must(t, err)
	if info.State.Consumers != 0 || info.State.LastSeq != 4 || len(to.events()) > 0 {
		t.Errorf("left %+v, and sent %v", info.State, to.events())
	}
}

func TestAReceiverIsToldOfLeavingAndANewSelectionIsNoticed(t *testing.T) {
	t.Parallel()
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	f.changeTo(record.Created, "shop/a", `"app":"db"`, `{}`)
	f.changeTo(record.Updated, "shop/a", `"app":"web"`, `{"x":"1"}`)
	f.changeTo(record.Created, "shop/b", `"app":"db"`, `{}`)
	process, _ := f.start(to, "-l", "app=web", "--payload", "change")
	to.expect(t, "snapshot shop/a")
	wantText(t, string(to.events()[0].body), `"oldObject":null`)

	to.answerWith(func(context.Context, received, http.Header) int { return http.StatusBadRequest })
	left := f.changeTo(record.Updated, "shop/a", `"app":"db"`, `{"x":"1"}`)
	f.changeTo(record.Updated, "shop/a", `"app":"db"`, `{"x":"2"}`)
	f.awaitSetAside(left)
	to.answerWith(nil)
	testenv.Decklog(t, f.args(to, "-l", "app=web", "--payload", "change", "--resend", "refused")...)
	to.expect(t, "snapshot shop/a", "updated shop/a left")
	wantText(t, string(to.events()[1].body), `"before":"web","after":"db"`)
	process.Stop()

	for _, args := range [][]string{{"-l", "app=db"}, {"-l", "app=web", "--where", "true"}, {"-l", "app=web", "--exclude", "secrets"}, {}} {
		if result := testenv.Decklog(t, f.args(to, args...)...); result.Status != 1 || !strings.Contains(result.Stderr, "was [labels app=web]") {
			t.Errorf("%v: %+v", args, result)
		}
	}
	process, _ = f.start(to, "-l", "app=db", "--reselect")
	process.AwaitOutput(t, "now selects [labels app=db]")
	process.Stop()
	f.changeTo(record.Updated, "shop/b", `"app":"db"`, `{"x":"1"}`)
	f.start(to, "-l", "app = db")
	testenv.Eventually(t, func() error {
		if got := to.events(); got[len(got)-1].String() != "updated shop/b" {
			return fmt.Errorf("only %v", got)
		}
		return nil
	})
}
