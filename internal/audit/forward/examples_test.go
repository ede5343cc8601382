//go:build examples

package forward

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

func TestExampleSubscriberInJavaScript(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	for _, name := range []string{"subscriber.js", "package.json", "package-lock.json"} {
		content, err := os.ReadFile(filepath.Join(testenv.Root(), "docs/subscriber", name))
		testenv.Must(t, err)
		testenv.Must(t, os.WriteFile(filepath.Join(folder, name), content, 0o600))
	}
	install := exec.CommandContext(t.Context(), "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	install.Dir = folder
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, output)
	}

	f := newFixture(t)
	log := testlog.New(t, f.js, "default")
	log.Put(record.Created, "shop/configmaps/a", `"data":"old"`)
	log.Put(record.Created, "shop/configmaps/gone", "")
	log.Put(record.Created, "bank/configmaps/other", "")
	log.Put(record.Deleted, "shop/configmaps/gone", "")
	log.Outage(record.Gap, time.Minute, "secrets")
	log.Put(record.Updated, "shop/configmaps/a", `"data":"new"`)
	process := testenv.Start(t, "node", []string{filepath.Join(folder, "subscriber.js"), "shop"}, "NATS_URL="+f.nats.URL)
	process.AwaitOutput(t, "new")
	log.StoreInPieces(log.Record(record.Created, "shop/roles/big é", `"data":"pièces"`), 7)
	log.Foreign("decklog.log.default.shop.core.configmaps.a", nil)
	log.Outage(record.Gap, time.Minute, "configmaps")
	process.AwaitOutput(t, `"gap"`)
	f.nats.Stop()
	f.nats.Start(t)
	testenv.Eventually(t, func() error { return f.js.Conn().FlushTimeout(time.Second) })
	log.Put(record.Deleted, "shop/configmaps/a", `"data":"last"`)
	process.AwaitOutput(t, `"last"`)

	var got []string
	for _, line := range decodeLines[struct {
		Type, Subject string
		Object        struct{ Data string }
	}](t, []byte(process.Stdout())) {
		got = append(got, fmt.Sprint(line))
	}
	const want = "{snapshot shop/configmaps/a {new}} {created shop/roles/big é {pièces}} {gap configmaps {}} {deleted shop/configmaps/a {last}}"
	if strings.Join(got, " ") != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// startClickHouse runs a server on loopback, and returns its address and a way to query it.
func startClickHouse(t *testing.T) (address string, query func(string) (string, error)) {
	folder, listen := t.TempDir(), testenv.FreeAddress()
	_, port, _ := strings.Cut(listen, ":")
	config := filepath.Join(folder, "config.xml")
	testenv.Must(t, os.WriteFile(config, fmt.Appendf(nil, `<yandex>
		<logger><console>1</console><level>warning</level></logger>
		<listen_host>127.0.0.1</listen_host><http_port>%s</http_port><path>%s/</path><timezone>UTC</timezone>
		<mark_cache_size>5368709120</mark_cache_size><users_config>config.xml</users_config>
		<profiles><default/></profiles><quotas><default/></quotas>
		<users><default><password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota></default></users>
	</yandex>`, port, folder), 0o600))
	program, _ := exec.LookPath("clickhouse-server")
	testenv.Start(t, cmp.Or(program, "/usr/sbin/clickhouse-server"), []string{"--config-file=" + config})
	address = "http://" + listen
	query = func(sql string) (string, error) {
		response, err := http.Post(address, "text/plain", strings.NewReader(sql))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err == nil && response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s: %s", sql, answer)
		}
		return string(bytes.TrimSpace(answer)), err
	}
	testenv.Eventually(t, func() error { _, err := query("SELECT 1"); return err })
	return address, query
}

// TestExampleClickHouse takes the table, the address and the question from the manual.
func TestExampleClickHouse(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join(testenv.Root(), "docs/forward.md"))
	testenv.Must(t, err)
	find := func(pattern string) string { return string(regexp.MustCompile(pattern).FindSubmatch(manual)[1]) }
	address, query := startClickHouse(t)
	_, err = query(find(`(CREATE TABLE[^;]+);`))
	testenv.Must(t, err)
	insert, err := url.Parse(find(`'(http://clickhouse[^']+)'`))
	testenv.Must(t, err)
	to := &endpoint{Server: &httptest.Server{URL: address + insert.RequestURI()}}

	const changes = 2000
	f := newFixture(t)
	for i := range changes - 2 {
		f.change(record.Updated, fmt.Sprint("shop/", i%50))
	}
	f.gap()
	text, err := json.Marshal(hostile)
	testenv.Must(t, err)
	f.changeTo(record.Deleted, "shop/odd", "", `{"text":`+string(text)+`}`)
	// The second name repeats every record.
	for _, name := range []string{"first", "again"} {
		process, probes := f.start(to, "--name", name, "--since", "seq:1", "--template", "clickhouse", "--batch", "300", "--parallel", "2")
		awaitMetric(t, probes, fmt.Sprintf(`decklog_forward_delivered_total{name=%q} %d`, name, changes))
		process.Stop()
		count, err := query("SELECT count(), uniqExact(sequence) FROM decklog FINAL")
		if want := fmt.Sprintf("%d\t%[1]d", changes); err != nil || count != want {
			t.Errorf("after %s: %q, %v; want %q", name, count, err, want)
		}
	}
	stored, err := query("SELECT data FROM decklog FINAL WHERE type = 'deleted' FORMAT TSVRaw")
	testenv.Must(t, err)
	if got := decodeLines[struct{ Data struct{ Text string } }](t, []byte(stored+"\n")); got[0].Data.Text != hostile {
		t.Errorf("stored %s", stored)
	}
	answer, err := query(find(`(SELECT cluster[^;]+);`))
	testenv.Must(t, err)
	wantText(t, answer, "default\tshop/configmaps/odd")
}
