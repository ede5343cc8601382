package testenv

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// Start runs a program until the test ends. It fails the test if the program
// reports a data race or panics, and shows its last output if the test fails.
func Start(t testing.TB, path string, args []string, env ...string) *Process {
	t.Helper()
	process, err := Spawn(path, args, env)
	Must(t, err)
	t.Cleanup(func() {
		process.Kill()
		stderr := process.Stderr()
		for _, sign := range []string{"WARNING: DATA RACE", "panic: "} {
			if at := strings.Index(stderr, sign); at >= 0 {
				t.Errorf("%v:\n%s", args, stderr[at:min(len(stderr), at+8000)])
			}
		}
		if t.Failed() && stderr != "" {
			t.Logf("%v:\n%s", args, lastLines(stderr))
		}
	})
	return process
}

// StartDecklog runs a decklog command, with a home folder of its own, until the test ends.
func StartDecklog(t testing.TB, args ...string) *Process {
	t.Helper()
	return Start(t, Binary(t), args, Home(t)...)
}

// Home returns the environment for a new, empty home folder.
func Home(t testing.TB) []string {
	return []string{"HOME=" + t.TempDir(), "XDG_CACHE_HOME=", "XDG_DATA_HOME=", "XDG_CONFIG_HOME="}
}

// Result is the outcome of a command.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Decklog runs a decklog command to its end.
func Decklog(t testing.TB, args ...string) Result {
	t.Helper()
	process := StartDecklog(t, args...)
	status := process.Wait()
	return Result{Stdout: process.Stdout(), Stderr: process.Stderr(), Status: status}
}

// Get fetches a URL. An answer other than 200 is an error that quotes the body.
func Get(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// AwaitReady waits until the service that was given --listen address answers /readyz.
func (p *Process) AwaitReady(t testing.TB, address string) {
	t.Helper()
	Must(t, p.await(t.Context(), func() error {
		_, err := Get("http://" + address + "/readyz")
		return err
	}))
}

// AwaitOutput waits until the process has written text to either output.
func (p *Process) AwaitOutput(t testing.TB, text string) {
	t.Helper()
	Eventually(t, func() error {
		if output := p.Stdout() + p.Stderr(); !strings.Contains(output, text) {
			return fmt.Errorf("no %q in:\n%s", text, lastLines(output))
		}
		return nil
	})
}
