package ui

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

func TestOnlyLoopbackNamesAndThePageItselfAreAnswered(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for host, want := range map[string]int{
		"localhost:8474": 200, "LOCALHOST": 200, "127.0.0.1:1": 200, "[::1]:8474": 200, "[::1]": 200,
		"example.test:8474": 403, "localhost.example.test": 403, "127.0.0.1.example.test": 403, "192.0.2.1": 403,
	} {
		for _, path := range []string{"", "api/session"} {
			response := f.call(t.Context(), path, func(r *http.Request) { r.Host = host })
			if response.StatusCode != want || response.Header.Get("Content-Security-Policy") != contentPolicy {
				t.Errorf("/%s with Host %s: status %d, want %d; headers %v", path, host, response.StatusCode, want, response.Header)
			}
		}
	}
	for site, want := range map[string]int{"same-origin": 200, "none": 200, "same-site": 403, "cross-site": 403} {
		if got := f.call(t.Context(), "api/session", func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", site) }).StatusCode; got != want {
			t.Errorf("a %s request got status %d, want %d", site, got, want)
		}
	}
}

type listenerAt struct {
	net.Listener
	address net.IP
}

func (l listenerAt) Addr() net.Addr { return &net.TCPAddr{IP: l.address, Port: 8474} }

func TestAnExposedPageNeedsAnAPIServer(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"0.0.0.0", "::", "192.0.2.1"} {
		if _, err := New(Config{Listener: listenerAt{address: net.ParseIP(address)}}); err == nil {
			t.Errorf("the page would serve %s without tokens", address)
		}
	}
}

func TestThePageLoadsNothingFromElsewhereAndBuildsNoMarkup(t *testing.T) {
	t.Parallel()
	forbidden := regexp.MustCompile(`https?://|innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(`)
	files, err := fs.Glob(embedded, "static/*")
	if err != nil || len(files) == 0 {
		t.Fatalf("found files %v: %v", files, err)
	}
	for _, name := range files {
		text, err := embedded.ReadFile(name)
		testenv.Must(t, err)
		if found := forbidden.Find(bytes.ReplaceAll(text, []byte("http://www.w3.org/2000/svg"), nil)); found != nil {
			t.Errorf("%s contains %s", name, found)
		}
	}
}

func TestThePageTeachesTheSameOptInAsTheCommands(t *testing.T) {
	t.Parallel()
	files, err := fs.Glob(embedded, "static/*")
	testenv.Must(t, err)
	var hints []string
	for _, name := range files {
		text, err := embedded.ReadFile(name)
		testenv.Must(t, err)
		hints = append(hints, regexp.MustCompile(`kubectl (annotate|label) [^"]*`).FindAllString(string(text), -1)...)
	}
	hints = slices.Compact(hints)
	if want := []string{"kubectl annotate namespace NAME watch-namespace=true"}; !slices.Equal(hints, want) {
		t.Errorf("the page's hints are %q, want only %q", hints, want)
	}
}

func TestRecordsStatesAndComparisons(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	named := func(name string) thing { return thing{namespace: "shop", kind: "example.test/Counter", name: name} }
	f.start("shop")
	f.write(record.Created, named("big"), `"spec":{"n":9007199254740992}`)
	found := f.write(record.Snapshot, named("doomed"), "")
	early := f.write(record.Created, named("restored"), `"spec":{"n":1}`)
	f.write(record.Updated, named("restored"), `"spec":{"n":2}`)
	f.write(record.Updated, named("restored"), `"spec":{"n":1}`)
	bumped := f.write(record.Updated, named("big"), `"spec":{"n":9007199254740993}`)
	f.credit(named("big"), record.Updated, "alice")
	deleted := f.write(record.Deleted, named("doomed"), "")
	inGap := f.at.Add(time.Second)
	f.gap(named("").address().Kind, time.Minute)
	f.write(record.Created, named("new"), "")
	foreign := f.write(record.Created, thing{namespace: "bank", kind: "Pod", name: "vault"}, "")
	damaged := f.write(record.Created, thing{namespace: "junk", kind: "Pod", name: "torn"}, `"spec":{`)
	f.stored()

	t.Run("integers keep every digit", func(t *testing.T) {
		got := get[detail](f, "record?namespace=shop&sequence=%d", bumped)
		if !strings.Contains(got.Diff, `-  "n": 9007199254740992`+"\n"+`+  "n": 9007199254740993`) ||
			!strings.Contains(got.Manifest, "9007199254740993") {
			t.Errorf("diff:\n%s\nmanifest:\n%s", got.Diff, got.Manifest)
		}
	})
	t.Run("a change has its author", func(t *testing.T) {
		got := get[detail](f, "record?namespace=shop&sequence=%d", bumped)
		if got.User != "alice" || got.Attribution != "exact" || got.Request.UserAgent == "" {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("a snapshot is not shown as a creation", func(t *testing.T) {
		if got := get[detail](f, "record?namespace=shop&sequence=%d", found); got.Diff != "" || got.NoDiff == "" {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("a deletion removes every line", func(t *testing.T) {
		got := get[detail](f, "record?namespace=shop&sequence=%d", deleted)
		if !strings.Contains(got.Diff, "-  name: doomed") || strings.Contains(got.Diff, "\n+") {
			t.Errorf("diff:\n%s", got.Diff)
		}
	})
	t.Run("a damaged manifest is shown as it is", func(t *testing.T) {
		got := get[detail](f, "record?namespace=junk&sequence=%d", damaged)
		if !strings.Contains(got.NoDiff, "damaged") || !strings.Contains(got.Manifest, "torn") {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("state", func(t *testing.T) {
		expectRows(t, get[listing](f, "state?namespace=shop&at=seq:%d", early), "big", "doomed", "restored", "shop")
		expectRows(t, get[listing](f, "state?namespace=shop"), "big", "new", "restored", "shop")
		got := get[listing](f, "state?namespace=shop&at=%s", inGap.UTC().Format(time.RFC3339Nano))
		if !strings.Contains(fmt.Sprint(got.Caveats), "may be missing") {
			t.Errorf("a moment inside a gap has the caveats %q", got.Caveats)
		}
	})
	t.Run("comparison", func(t *testing.T) {
		expectRows(t, get[listing](f, "compare?namespace=shop&since=seq:%d", early), "big changed", "doomed removed", "new added")
	})
	t.Run("bad requests", func(t *testing.T) {
		for path, want := range map[string]string{
			"state":                                                         `400 .*not the name of a namespace`,
			"timeline?namespace=*":                                          `400 .*not the name of a namespace`,
			"state?namespace=_actor":                                        `400 .*not the name of a namespace`,
			"state?namespace=shop&at=03/04/2026":                            `400 .*ambiguous`,
			"compare?namespace=shop&since=1h&until=2h":                      `400 .*must come before`,
			"timeline?namespace=shop&after=soon":                            `400 .*not a place`,
			"record?namespace=shop&sequence=-1":                             `400 .*not the sequence`,
			"record?namespace=shop&sequence=0":                              `404 `,
			"record?namespace=shop&sequence=999":                            `404 `,
			fmt.Sprint("record?namespace=shop&sequence=", foreign):          `404 `,
			fmt.Sprint("record?namespace=shop&sequence=2&before=", foreign): `404 `,
		} {
			response := f.call(t.Context(), "api/"+path, nil)
			body, _ := io.ReadAll(response.Body)
			if got := fmt.Sprintf("%d %s", response.StatusCode, body); !regexp.MustCompile("^" + want).MatchString(got) {
				t.Errorf("%s: got %s, want %s", path, got, want)
			}
		}
	})
}

func expectRows(t *testing.T, got listing, want ...string) {
	t.Helper()
	var rows []string
	for _, row := range got.Objects {
		rows = append(rows, strings.TrimSpace(row.Name+" "+row.Verdict))
	}
	if !slices.Equal(rows, want) {
		t.Errorf("rows are %q, want %q", rows, want)
	}
}

func TestCoverageTellsASilentCollectorFromAStoppedOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.start("shop")
	f.at = time.Now().Add(-21 * time.Second)
	for want, next := range map[string]time.Time{"alive": time.Now().Add(time.Hour), "silent": f.at.Add(time.Second), "stopped": {}} {
		f.note(testLog.Heartbeat(), record.HeartbeatNote, record.Heartbeat{Collector: "one", Next: next})
		f.stored()
		if got := get[coverage](f, "coverage?namespace=shop"); got.Collector.State != want || !got.Recording {
			t.Errorf("got %+v, want a collector that is %s", got, want)
		}
	}
	if get[coverage](f, "coverage?namespace=shoq").Recording {
		t.Error("an unknown namespace is said to be recorded")
	}
}

func TestAnOptOutThatHasEndedIsInEveryVerdict(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.start("shop")
	before := f.write(record.Created, thing{namespace: "shop", kind: "Pod", name: "web"}, "")
	f.write(record.Stopped, thing{namespace: "shop", kind: "Namespace", name: "shop"}, "")
	f.at = f.at.Add(time.Minute)
	f.start("shop")
	f.at = time.Now()
	f.note(testLog.Heartbeat(), record.HeartbeatNote, record.Heartbeat{Collector: "one", Next: f.at.Add(time.Hour)})
	f.stored()
	holes := get[coverage](f, "coverage?namespace=shop").Holes
	if len(holes) != 1 || holes[0].Cause != "not-recorded" || holes[0].To-holes[0].From < 60_000 {
		t.Fatalf("the holes are %+v", holes)
	}
	for _, view := range []string{"compare", "check"} {
		if got := get[verdict](f, "%s?namespace=shop&since=seq:%d", view, before); !slices.Equal(got.Caveats, []string{holes[0].Text}) {
			t.Errorf("%s has the caveats %q", view, got.Caveats)
		}
	}
}

func TestARenewedCertificateIsServedAndAHalfWrittenOneIsNot(t *testing.T) {
	t.Parallel()
	certFile, keyFile := filepath.Join(t.TempDir(), "crt"), filepath.Join(t.TempDir(), "key")
	issue := func() []byte {
		pair := testenv.NewKeyPair(t)
		testenv.Must(t, errors.Join(os.Rename(pair.Cert, certFile), os.Rename(pair.Key, keyFile)))
		chain, err := os.ReadFile(certFile)
		testenv.Must(t, err)
		leaf, _ := pem.Decode(chain)
		return leaf.Bytes
	}
	issue()
	config, err := ServerTLS(certFile, keyFile)
	testenv.Must(t, err)
	renewed := issue()
	for range 2 {
		served, err := config.GetCertificate(new(tls.ClientHelloInfo))
		if err != nil || !bytes.Equal(served.Certificate[0], renewed) {
			t.Fatalf("the renewed certificate is not served: %v", err)
		}
		testenv.Must(t, os.WriteFile(keyFile, nil, 0o600))
	}
	if _, err := ServerTLS(certFile, keyFile); err == nil {
		t.Error("an empty key is accepted at the start")
	}
}
