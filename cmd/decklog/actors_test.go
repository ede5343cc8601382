package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// importRig is a log in which the namespace shop is recorded.
type importRig struct {
	*testlog.Writer
	url string
}

func newImportRig(t *testing.T) importRig {
	server := testenv.NewNATS(t)
	w := testlog.New(t, server.Connect(t), "default")
	w.Start("shop")
	return importRig{w, server.URL}
}

// change records an update of a ConfigMap, and returns its line in an audit log.
func (r importRig) change(name string) string {
	at := r.Put(record.Updated, "shop/configmaps/"+name, "").Time.UTC().Format(time.RFC3339Nano)
	return fmt.Sprintf(`{"level":"Metadata","auditID":"id-%[1]s","stage":"ResponseComplete","verb":"patch","user":{"username":"alice"},`+
		`"objectRef":{"resource":"configmaps","namespace":"shop","name":%[1]q},"responseStatus":{"code":200},`+
		`"requestReceivedTimestamp":%[2]q,"stageTimestamp":%[2]q}`+"\n", name, at)
}

func (r importRig) run(t *testing.T, input string, args ...string) testenv.Result {
	var stdout, stderr strings.Builder
	args = append([]string{"decklog", "actors", "import", "--nats-url", r.url}, args...)
	status := execute(t.Context(), args, strings.NewReader(input), &stdout, &stderr)
	return testenv.Result{Status: status, Stdout: stdout.String(), Stderr: stderr.String()}
}

func setProgressInterval(t *testing.T, interval time.Duration) {
	before := progressInterval
	progressInterval = interval
	t.Cleanup(func() { progressInterval = before })
}

func TestImportSaysWhatItLeftOut(t *testing.T) {
	setProgressInterval(t, time.Hour)
	r := newImportRig(t)
	const otherLog = `{"category":"kube-scheduler","resourceId":"/x","properties":{"log":"I0101 started"}}` + "\n"
	for name, c := range map[string]struct {
		input          string
		status         int
		stdout, stderr []string
	}{
		"every entry is sound": {
			r.change("a") + otherLog, 0,
			[]string{"1 actors added", "1 entries of other logs", "1 changes gained a name"},
			[]string{"!imported", "!events read"},
		},
		"one entry is cut off": {
			r.change("b") + `{"auditID":"torn","stage` + "\n" + r.change("c"), 1,
			[]string{"2 actors added", "2 changes gained a name"},
			[]string{"standard input, line 2: skipped: cut off (request torn)", "unreadable entries: 1. The rest is imported", "!nothing"},
		},
		"no entry is readable": {
			strings.Repeat("some text\n", skipsShown+5), 1,
			[]string{"0 actors added"},
			[]string{"line 20: skipped: plain text", "!line 21", "skipped 5 more", "nothing was imported: none of the 25 entries", "!The rest"},
		},
		"every entry is of another log": {
			otherLog + otherLog, 1,
			[]string{"2 entries of other logs"},
			[]string{"nothing was imported: none of the 2 entries", "!skipped"},
		},
	} {
		if got := r.run(t, c.input); got.Status != c.status || !holds(got.Stdout, c.stdout) || !holds(got.Stderr, c.stderr) {
			t.Errorf("%s: want status %d with %q and %q, got %+v", name, c.status, c.stdout, c.stderr, got)
		}
	}
}

func TestImportShowsItsProgress(t *testing.T) {
	setProgressInterval(t, 0)
	r := newImportRig(t)
	inFile, piped := r.change("a"), r.change("b")
	file := filepath.Join(t.TempDir(), "audit.log")
	testenv.Must(t, os.WriteFile(file, []byte(inFile), 0o600))
	want := []string{
		fmt.Sprintf("%s, 100%% of %d B: 1 events read, 0 actors added\n", file, len(inFile)),
		fmt.Sprintf("\nstandard input, %d B: 2 events read, 1 actors added\n", len(piped)),
		"\nstoring: 2 events read, 2 actors added\n",
		"\ncounting the changes that gained a name: 2 events read, 2 actors added\n",
		"!\r",
	}
	if got := r.run(t, piped, file, "-"); got.Status != 0 || !holds(got.Stderr, want) || strings.Contains(got.Stdout, "events read") {
		t.Errorf("want %q on standard error alone, got %+v", want, got)
	}
}

func TestImportProgressOfAFileThatGrows(t *testing.T) {
	setProgressInterval(t, 0)
	var out strings.Builder
	progress := importProgress{out: &out}
	progress.begin("audit.log", 400)
	for _, length := range []int{100, 400} {
		fmt.Fprint(&progress, strings.Repeat("x", length))
		progress.show(2, 1)
	}
	want := "audit.log, 25% of 400 B: 2 events read, 1 actors added\n" + "audit.log, 500 B: 2 events read, 1 actors added\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
