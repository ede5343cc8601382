package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
)

// stage is everything that the demo has started.
type stage struct {
	out           io.Writer
	binary, dir   string
	plane         *testenv.ControlPlane
	run, tail     *testenv.Process
	natsURL, page string
	// shown counts the bytes of tail's output that have been printed.
	shown int
	// moment is what WHEN stands for.
	moment time.Time
}

// play performs the script, goes on showing changes if stay is set, and leaves nothing behind.
func play(ctx context.Context, out io.Writer, binary string, stay bool) (err error) {
	s := &stage{out: out}
	if s.binary, err = filepath.Abs(binary); err != nil {
		return err
	}
	defer s.close()
	if err := s.start(ctx); err != nil {
		return err
	}
	for _, step := range script() {
		if err := s.perform(ctx, step); err != nil {
			return fmt.Errorf("%s: %w", step.command, err)
		}
	}
	fmt.Fprintf(out, `
To try it yourself, in another terminal:

  export KUBECONFIG=%q NATS_URL=%s
  export PATH=%q:%q:"$PATH"
  kubectl -n shop create configmap mine --from-literal=hello=world
  decklog history -n shop -p
  decklog at %s -- kubectl -n shop describe deployment web

The web page is at %s

`, s.plane.Kubeconfig, s.natsURL, filepath.Dir(s.binary), kubectlFolder(), s.moment.Format(time.RFC3339), s.page)
	if !stay {
		fmt.Fprintln(out, "This is not a terminal, so the demo ends here. On a terminal it stays up until Ctrl-C.")
		return nil
	}
	fmt.Fprintln(out, "Your changes will show here. Ctrl-C ends the demo.")
	return s.poll(ctx, func() bool {
		s.showRecords()
		return false
	})
}

func kubectlFolder() string {
	path, _ := testenv.FindTool("kubectl") // The script's first step reports that it is missing.
	return filepath.Dir(path)
}

func (s *stage) start(ctx context.Context) (err error) {
	fmt.Fprintln(s.out, "Starting a throwaway control plane on loopback. No cluster of yours is touched.")
	if s.dir, err = os.MkdirTemp("", "decklog-demo-"); err != nil {
		return err
	}
	if s.plane, err = testenv.LaunchControlPlane(ctx, testenv.Options{Controllers: testenv.Housekeeping()}); err != nil {
		return err
	}
	natsAddress, probes, page := testenv.FreeAddress(), testenv.FreeAddress(), testenv.FreeAddress()
	_, natsPort, _ := strings.Cut(natsAddress, ":")
	s.natsURL, s.page = "nats://"+natsAddress, "http://"+page

	fmt.Fprintln(s.out, "\n$ decklog run --replicate &")
	if s.run, err = s.decklog("run", "--replicate", "--nats-port", natsPort, "--listen", probes, "--ui-listen", page); err != nil {
		return err
	}
	notReady := errors.New("it did not start")
	if err := s.await(ctx, func() bool {
		_, notReady = testenv.Get("http://" + probes + "/readyz")
		return notReady == nil
	}); err != nil {
		return errors.Join(notReady, err)
	}
	fmt.Fprint(s.out, s.run.Stderr(), "$ decklog tail -A &\n")
	s.tail, err = s.decklog("tail", "-A", "--since", "1h", "--nats-url", s.natsURL)
	return err
}

// decklog starts a command whose data stays in the demo's folder.
func (s *stage) decklog(args ...string) (*testenv.Process, error) {
	return testenv.Spawn(s.binary, args, []string{
		"DECKLOG_LOG_FORMAT=text", "XDG_DATA_HOME=" + s.dir, "KUBECONFIG=" + s.plane.Kubeconfig,
		"PATH=" + kubectlFolder() + string(os.PathListSeparator) + os.Getenv("PATH"),
	})
}

func (s *stage) close() {
	s.tail.Kill()
	s.run.Kill()
	if s.plane != nil {
		s.plane.Close()
	}
	if err := os.RemoveAll(s.dir); err != nil {
		fmt.Fprintln(s.out, err)
		return
	}
	fmt.Fprintln(s.out, "\nThe control plane and its log are removed.")
}

func (s *stage) perform(ctx context.Context, step step) error {
	if step.title != "" {
		fmt.Fprintf(s.out, "\n# %s\n", step.title)
	}
	step.command = strings.Replace(step.command, "WHEN", s.moment.Format(time.RFC3339), 1)
	fmt.Fprintln(s.out, "$", step.command)
	output, err := s.execute(ctx, step)
	fmt.Fprint(s.out, output)
	if err != nil || step.await == "" {
		return err
	}
	if step.pause {
		defer s.pause()
	}
	return s.await(ctx, func() bool {
		return slices.ContainsFunc(s.showRecords(), func(line string) bool {
			return !slices.ContainsFunc(strings.Fields(step.await), func(word string) bool { return !strings.Contains(line, word) })
		})
	})
}

func (s *stage) pause() {
	s.moment = time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(s.moment))
}

func (s *stage) execute(ctx context.Context, step step) (output string, err error) {
	words := strings.Fields(step.command)
	if words[0] == "kubectl" {
		return s.plane.RunKubectl(ctx, step.stdin, words[1:]...)
	}
	process, err := s.decklog(slices.Insert(words[1:], 1, "--nats-url", s.natsURL)...)
	if err != nil {
		return "", err
	}
	if status := process.Wait(); status != 0 {
		err = fmt.Errorf("exit status %d", status)
	}
	return process.Stdout() + process.Stderr(), err
}

// showRecords prints and returns the whole lines that tail has written since the last call.
func (s *stage) showRecords() []string {
	fresh := s.tail.Stdout()[s.shown:]
	fresh = fresh[:strings.LastIndexByte(fresh, '\n')+1]
	s.shown += len(fresh)
	lines := slices.Collect(strings.Lines(fresh))
	for _, line := range lines {
		fmt.Fprint(s.out, "  │ ", line)
	}
	return lines
}

// await is poll with a time limit.
func (s *stage) await(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, testenv.Patience)
	defer cancel()
	if err := s.poll(ctx, done); err != nil {
		return fmt.Errorf("%w\nThe log of `decklog run`:\n%s", err, s.run.Stderr())
	}
	return nil
}

// poll calls done until it returns true, ctx ends or a decklog process does.
func (s *stage) poll(ctx context.Context, done func() bool) error {
	var tailEnded <-chan struct{}
	if s.tail != nil {
		tailEnded = s.tail.Done()
	}
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.run.Done():
			return errors.New("`decklog run` ended")
		case <-tailEnded:
			return fmt.Errorf("`decklog tail` ended: %s", s.tail.Stderr())
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}
