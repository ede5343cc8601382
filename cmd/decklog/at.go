package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/pastapi"
	"github.com/decklog/decklog/internal/cli/credentials"
	"github.com/decklog/decklog/internal/cli/render"
)

func (a *app) atCommand() *cobra.Command {
	var f readFlags
	command := &cobra.Command{
		Use:     "at WHEN [-- COMMAND...]",
		GroupID: groupReading,
		Short:   "Run kubectl, k9s or any other client against the cluster as it was",
		Long: `Serves the objects of a past moment as a read-only Kubernetes API on loopback. Runs
COMMAND with a KUBECONFIG that leads there, and exits with its status. Without a
command, it prints the line that sets KUBECONFIG, and serves until it is stopped.

` + whenHelp,
		Example: `  decklog at "2026-12-22 14:00" -- kubectl get pods -n shop -o wide
  decklog at 2h -n shop -- k9s
  decklog at seq:5388 -f shop.jsonl.gz -- kubectl describe deploy/web`,
		RunE: func(command *cobra.Command, args []string) error {
			var program []string
			if dash := command.ArgsLenAtDash(); dash >= 0 {
				args, program = args[:dash], args[dash:]
			}
			at, err := parseWhen(args)
			if err != nil {
				return err
			}
			return a.at(command.Context(), &f, at, program)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&f.namespace, "namespace", "n", "",
		"namespace in which clients start (default the kube context's, or the only one that is recorded)")
	flags.BoolVar(&f.strict, "strict", false, "exit with status 1 if any answer may have been incomplete")
	flags.StringVar(&f.consumerName, "consumer-name", "", "for a NATS login that may use only the consumers `NAME`-0 to NAME-7")
	f.addInstallation(command)
	f.export.add(command)
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fmt.Errorf("%w; %s", err, dashHint) })
	return command
}

const dashHint = "a command goes after --, as in: decklog at 2h -- kubectl get pods"

// parseWhen reads a moment, which may be several words that were not put in quotes.
func parseWhen(words []string) (history.Moment, error) {
	if len(words) == 0 {
		return history.Moment{}, usagef("give a moment, as in: decklog at 2h -- kubectl get pods")
	}
	at, err := history.ParseMoment(strings.Join(words, " "), time.Now())
	if err == nil {
		return at, nil
	}
	if _, firstErr := history.ParseMoment(words[0], time.Now()); firstErr == nil {
		return at, usagef("%q is not a moment; %s", strings.Join(words, " "), dashHint)
	}
	return at, usageError{err}
}

func (a *app) at(ctx context.Context, f *readFlags, at history.Moment, program []string) error {
	console := render.NewConsole(a.stdout, a.stderr, true)
	source, closeSource, err := a.openSource(ctx, f, console)
	if err != nil {
		return f.conclude(console, err)
	}
	defer closeSource()
	named := strings.TrimSpace(f.namespace)
	namespace, isRecorded, err := a.startingNamespace(ctx, &history.Log{Source: source}, named)
	if err != nil {
		return f.conclude(console, err)
	}
	if !isRecorded && len(program) == 1 && filepath.Base(program[0]) == "k9s" {
		// A kubeconfig cannot say "all namespaces", and k9s opens no view in one that it may not read.
		program = append(program, "--all-namespaces")
	}
	folder, err := os.MkdirTemp("", "decklog-at-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)

	// Ctrl-C may mean something else to the command, so the API stays up until that has ended.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	detach := context.AfterFunc(ctx, stop)
	warnings := &clientWarnings{console: console, hold: len(program) > 0, held: map[string]history.Warning{}}
	kubeconfig := filepath.Join(folder, "kubeconfig")
	config := pastapi.Config{Source: source, At: at, Namespace: named, Warn: warnings.add}
	if err := servePast(serving, config, namespace, kubeconfig); err != nil || !detach() {
		return f.conclude(console, cmp.Or(err, ctx.Err()))
	}
	a.runsUntilStopped()
	if len(program) > 0 {
		// kubectl would otherwise leave a folder in ~/.kube/cache for each port.
		err = a.runProgram(program, "KUBECONFIG="+kubeconfig, "KUBECACHEDIR="+filepath.Join(folder, "cache"))
	} else {
		closed, stopWaiting := signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stopWaiting()
		fmt.Fprintf(console, "export KUBECONFIG=%s\n", shellWord(kubeconfig))
		console.Note("Serving cluster %s at %s until Ctrl-C. Paste that line into another shell.", source.Log(), at)
		<-closed.Done()
	}
	if warned := warnings.finish(); err == nil && f.strict && (warned || console.Warned()) {
		return errIncomplete
	}
	return err
}

// servePast starts the API, and writes the kubeconfig that leads to one of its namespaces.
func servePast(ctx context.Context, config pastapi.Config, namespace, path string) error {
	server, err := pastapi.New(ctx, config)
	if err != nil {
		return err
	}
	pair, err := credentials.Certificate([]string{"127.0.0.1"})(nil)
	if err != nil {
		return err
	}
	kubeconfig, err := server.Listen(pair[corev1.TLSCertKey], pair[corev1.TLSPrivateKeyKey], namespace)
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(kubeconfig, path)
}

// startingNamespace returns the namespace for a client that names none.
func (a *app) startingNamespace(ctx context.Context, log *history.Log, named string) (name string, isRecorded bool, err error) {
	if named != "" {
		_, err := log.Namespace(ctx, named)
		return named, true, err
	}
	recorded, err := log.Namespaces(ctx)
	if errors.Is(err, history.ErrDenied) {
		return "", false, fmt.Errorf("%w; if this login may read only one namespace, name it with -n", err)
	}
	name, _, _ = a.kubeLoader().Namespace() // Reading works without a kubeconfig.
	if name = cmp.Or(name, corev1.NamespaceDefault); name == corev1.NamespaceDefault && len(recorded) == 1 {
		name = recorded[0].Name
	}
	return name, slices.ContainsFunc(recorded, func(n history.Namespace) bool { return n.Name == name }), err
}

// clientWarnings repeats the API's warnings for clients that hide them. Only kubectl is known to print them.
type clientWarnings struct {
	console *render.Console
	// hold keeps them back until the command has ended, since it may be drawing on the terminal.
	hold bool

	mu     sync.Mutex
	held   map[string]history.Warning
	warned bool
}

func (c *clientWarnings) add(warning history.Warning, userAgent string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.warned = true
	switch {
	case strings.HasPrefix(userAgent, "kubectl/"):
	case c.hold:
		c.held[warning.Text] = warning
	default:
		c.console.Warn(warning)
	}
}

// finish prints what was held back, and reports whether any client got a warning.
func (c *clientWarnings) finish() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, text := range slices.Sorted(maps.Keys(c.held)) {
		c.console.Warn(c.held[text])
	}
	return c.warned
}

// shellWord quotes text if a shell would take it apart.
func shellWord(text string) string {
	if regexp.MustCompile(`^[\w./-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
