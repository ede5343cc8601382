package main

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
)

// terminate starts decklog, sends it SIGTERM once waiting returns, and checks that it fails.
func terminate(t *testing.T, args string, waiting func(stdin io.Writer)) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	command := exec.CommandContext(ctx, testenv.Binary(t), strings.Fields(args)...)
	var stderr strings.Builder
	command.Env, command.Stderr = testenv.Home(t), &stderr
	stdin, err := command.StdinPipe()
	testenv.Must(t, err)
	testenv.Must(t, command.Start())
	waiting(stdin)
	testenv.Must(t, command.Process.Signal(syscall.SIGTERM))
	_ = command.Wait()
	if status := command.ProcessState.ExitCode(); status != exitFailed || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("%s: status %d: %s", args, status, &stderr)
	}
}

func TestACommandThatWaitsForInputFailsOnASignal(t *testing.T) {
	t.Parallel()
	_, server := shopLog(t)
	// A write of more than a pipe holds returns only once the command is reading.
	feed := func(input io.Writer) {
		_, err := io.WriteString(input, strings.Repeat("\n", 256<<10))
		testenv.Must(t, err)
	}
	terminate(t, "actors import --nats-url "+server.URL, feed)
	terminate(t, "plan --offline -f -", feed)

	named := filepath.Join(t.TempDir(), "pipe")
	testenv.Must(t, syscall.Mkfifo(named, 0o600))
	terminate(t, "actors import "+named+" --nats-url "+server.URL, func(io.Writer) {
		writer, err := os.OpenFile(named, os.O_WRONLY, 0)
		testenv.Must(t, err)
		t.Cleanup(func() { writer.Close() })
	})
}

func TestACommandThatWaitsForAServerFailsOnASignal(t *testing.T) {
	t.Parallel()
	for _, args := range []string{"plan", "credentials logins -n shop --passwords admin", "credentials logins -n shop --key --wait 5m"} {
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		defer silent.Close()
		kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
		testenv.Must(t, os.WriteFile(kubeconfig, []byte(`{"apiVersion":"v1","kind":"Config","current-context":"c",
			"contexts":[{"name":"c","context":{"cluster":"c"}}],
			"clusters":[{"name":"c","cluster":{"server":"http://`+silent.Addr().String()+`"}}]}`), 0o600))
		terminate(t, args+" --kubeconfig "+kubeconfig, func(io.Writer) {
			conn, err := silent.Accept()
			testenv.Must(t, err)
			t.Cleanup(func() { conn.Close() })
		})
	}
}

func TestOnlyWhatRunsUntilStoppedEndsWellOnASignal(t *testing.T) {
	w, server := shopLog(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	forward := "forward -A --name siem --to http://" + testenv.FreeAddress()
	export := filepath.Join(t.TempDir(), "export")
	for args, want := range map[string]int{
		"history -A": exitFailed, "history -A --strict": exitFailed, "get -A": exitFailed, "diff -A --since 1h": exitFailed,
		"status": exitFailed, "verify": exitFailed, "export -A -f " + export: exitFailed, "setup --max-bytes 1Gi": exitFailed,
		"actors import": exitFailed, forward + " --resend refused": exitFailed, forward + " --dismiss refused": exitFailed,
		"tail -A": 0, forward: 0, "ui --listen " + testenv.FreeAddress(): 0,
	} {
		// A file, since a service logs from several goroutines.
		file, err := os.CreateTemp(t.TempDir(), "")
		testenv.Must(t, err)
		status := execute(ctx, strings.Fields("decklog "+args+" --nats-url "+server.URL), strings.NewReader(""), file, file)
		testenv.Must(t, file.Close())
		output, err := os.ReadFile(file.Name())
		testenv.Must(t, err)
		if status != want || strings.Contains(string(output), "interrupted") != (want == exitFailed) {
			t.Errorf("%s: status %d, want %d: %s", args, status, want, output)
		}
	}
	if _, err := os.Stat(export); err == nil {
		t.Error("an unfinished export was left behind")
	}
	wantNoConsumers(t, w)
}
