package sealer_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/test/testenv"
)

// run runs decklog against the ship's server, and checks its status and that it says each text.
func (s *ship) run(status int, args string, texts ...string) testenv.Result {
	s.t.Helper()
	result := testenv.Decklog(s.t, append(strings.Fields(args), "--nats-url", s.js.Conn().ConnectedUrl(), "--cluster-name", string(s.log))...)
	for _, text := range append(texts, "") {
		if result.Status != status || !strings.Contains(result.Stdout+result.Stderr, text) {
			s.t.Fatalf("decklog %s: want status %d and %q, got %+v", args, status, text, result)
		}
	}
	return result
}

func publicKeyFile(t *testing.T, key *keys.Key) string {
	path := filepath.Join(t.TempDir(), "key")
	testenv.Must(t, key.Save(path))
	return path + ".pub"
}

func TestVerifyAndStatusCommands(t *testing.T) {
	t.Parallel()
	s := threeRanges(t, testenv.NewNATS(t).Connect(t))
	old := s.key
	s.key = keys.Generate()
	s.seal()
	oldFile, newFile := publicKeyFile(t, old), publicKeyFile(t, s.key)
	verify := "verify --public-key " + oldFile + " --public-key " + newFile
	s.heartbeat()

	var report evidence.Report
	testenv.Must(t, json.Unmarshal([]byte(s.run(0, verify+" -o json").Stdout), &report))
	s.run(0, verify, "15 messages in sequences 1 to 15", "1 message at the tail", report.Newest.String(), old.ID(), s.key.ID())
	s.run(1, "verify --public-key "+newFile, "sealed by key "+old.ID())
	s.run(1, "verify --public-key "+strings.TrimSuffix(newFile, ".pub"), "FILE.pub")
	s.run(2, "verify", "public-key")
	s.run(2, verify+" --seal abc", "64 hex digits")

	// What status prints can be given back as a key file.
	shown := filepath.Join(t.TempDir(), "status")
	testenv.Must(t, os.WriteFile(shown, []byte(s.run(0, "status", "up to seq:15", old.ID(), s.key.ID()).Stdout), 0o600))
	s.run(0, "verify --public-key "+shown+" --seal "+report.Newest.String())

	s.rewrite(func(m messages) messages { return m[:10] })
	s.run(1, verify+" --seal "+report.Newest.String(), "cut off")
	s.rewrite(func(m messages) messages { return swap(m, 5, 6) })
	s.run(1, verify, "sequences 5 to 9: reordered")
	s.run(1, "export -A -f "+filepath.Join(t.TempDir(), "export"), "does not verify")
	if consumers := s.info().State.Consumers; consumers != 0 {
		t.Fatalf("%d consumers were left behind", consumers)
	}
	s.rewrite(func(messages) messages { return nil })
	s.run(1, verify, "nothing to verify")
}

func TestAnExportReadsAsTheLogDoes(t *testing.T) {
	t.Parallel()
	v := newVoyage(t)
	dir := t.TempDir()
	file := filepath.Join(dir, "shop.jsonl.gz")
	since, until := v.byTime.Since.Time.Format(time.RFC3339Nano), v.byTime.Until.Time.Format(time.RFC3339Nano)
	window := " --since " + since + " --until " + until
	v.run(0, "export -n shop -f "+file+window, "Wrote 5 records", "the watch expired")
	written, err := os.ReadFile(file)
	testenv.Must(t, err)
	v.run(1, "export -n bank -f "+file, "already exists")
	v.run(1, "export -n shpo -f "+filepath.Join(dir, "none"), "shop")
	if now, _ := os.ReadFile(file); !bytes.Equal(now, written) {
		t.Fatal("an export was overwritten")
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Fatalf("a failed export left a file: %v", left)
	}
	bySequence := filepath.Join(dir, "piped")
	piped := v.run(0, fmt.Sprintf("export -n shop -f - --since %s --until %s", v.bySequence.Since, v.bySequence.Until))
	testenv.Must(t, os.WriteFile(bySequence, []byte(piped.Stdout), 0o600))

	reads := map[string]string{
		"history cm/a -n shop -p" + window:         "at-start",
		"history cm/a -n shop -o json" + window:    "inside",
		"get cm -n shop -o json --at " + since:     `"big"`,
		"diff cm/a -n shop" + window:               "inside",
		"get cm/big -n shop -o yaml --at " + until: "at-start",
	}
	live := map[string]string{}
	for read, text := range reads {
		live[read] = v.run(0, read, text).Stdout
	}
	testenv.Must(t, v.js.DeleteStream(t.Context(), v.log.Stream()))
	for read, want := range live {
		if got := v.run(0, read+" -f "+file).Stdout; got != want {
			t.Errorf("%s:\nthe log gave\n%s\nand the export\n%s", read, want, got)
		}
	}
	v.run(0, "history -f "+file+window, "the watch expired")
	v.run(1, "get cm --strict --at 1h -f "+file, "begins at")
	v.run(1, "get cm --strict --at now -f "+file, "ends at")
	v.run(1, "get cm --strict --at seq:1 -f "+bySequence, "begins at")
	v.run(1, "get -n bank -f "+file, "bank")
	key := publicKeyFile(t, v.key)
	v.run(0, "verify --public-key "+key+" -f "+file, "Intact", "namespace shop, since")
	v.run(0, "verify --public-key "+key+" -f "+bySequence, "Intact")
	v.run(1, "verify --public-key "+key, "no stream")

	forged := filepath.Join(dir, "forged")
	testenv.Must(t, os.WriteFile(forged, bytes.Replace(unzip(t, written), []byte("inside"), []byte("forged"), 1), 0o600))
	v.run(1, "verify --public-key "+key+" -f "+forged, "altered")
	v.run(1, "get cm/a -o yaml -f "+forged, "does not match its seals")
	v.run(0, "get cm/a -o yaml --ignore-seals -f "+forged, "forged <", "does not match its seals")
}
