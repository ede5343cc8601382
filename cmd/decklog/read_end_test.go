package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

func TestAClosedPipeEndsAReadCleanly(t *testing.T) {
	w, server := shopLog(t)
	for i := range 10 {
		w.Put(record.Created, fmt.Sprint("shop/configmaps/c", i), `"data":{"v":"`+strings.Repeat("x", 200_000)+`"}`)
	}
	command := exec.CommandContext(t.Context(), testenv.Binary(t), "history", "-n", "shop", "-o", "json", "--nats-url", server.URL)
	command.Env = testenv.Home(t)
	pipe, err := command.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, command.Start())
	if line, err := bufio.NewReader(pipe).ReadBytes('\n'); err != nil || !json.Valid(line) {
		t.Errorf("got %q, %v", line, err)
	}
	pipe.Close()
	testenv.Must(t, command.Wait())
	wantNoConsumers(t, w)
}

func TestAClosedPipeDoesNotSkipWhatStrictChecks(t *testing.T) {
	server := testenv.NewNATS(t)
	w := testlog.New(t, server.Connect(t), "default")
	// No collector has reported, and each answer is too long for the console to hold back.
	for i := range 1000 {
		w.Namespace(record.Started, fmt.Sprint(strings.Repeat("n", 59), i))
	}
	reader, closed, err := os.Pipe()
	testenv.Must(t, err)
	defer closed.Close()
	reader.Close()
	for _, command := range []string{"history -A", "get -A -o json", "status"} {
		for flag, want := range map[string]int{"": 0, "--strict": exitFailed} {
			var stderr strings.Builder
			args := strings.Fields(fmt.Sprintln("decklog", command, flag, "--nats-url", server.URL))
			if status := execute(t.Context(), args, nil, closed, &stderr); status != want {
				t.Errorf("%s %s: status %d, want %d: %s", command, flag, status, want, &stderr)
			}
		}
	}
}

func TestASourceThatBreaksIsNotTakenForTheUserLeaving(t *testing.T) {
	for _, cause := range []error{syscall.EPIPE, context.Canceled} {
		var output strings.Builder
		status := execute(t.Context(), []string{"decklog", "history", "-A", "-f", "-"}, iotest.ErrReader(cause), &output, &output)
		if status != exitFailed || !strings.Contains(output.String(), cause.Error()) {
			t.Errorf("%v: status %d: %s", cause, status, &output)
		}
	}
}

func TestAServerThatHangsUpFailsTheRead(t *testing.T) {
	pair := testenv.NewKeyPair(t)
	server := testenv.NewNATS(t, fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, timeout: 60}", pair.Cert, pair.Key))
	// Timing decides whether the client sees a TLS alert, a reset or a broken pipe.
	for range 200 {
		var output strings.Builder
		status := execute(t.Context(), []string{"decklog", "status", "--nats-url", server.URL, "--nats-tlsca", pair.Cert}, nil, &output, &output)
		if status != exitFailed || !strings.Contains(output.String(), "--nats-tlscert") {
			t.Fatalf("status %d: %s", status, &output)
		}
	}
}
