package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/evidence"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/subjects"
)

var errIncomplete = errors.New("the answer may be incomplete, and --strict was given")

// reading is an open log and the place for a command's answer.
type reading struct {
	source  history.Source
	log     *history.Log
	query   history.Query
	console *render.Console
	printer *render.Printer
	// prefix names the cluster in warnings and errors, if a command reads several.
	prefix string
}

// openSource opens the log that the flags name.
func (a *app) openSource(ctx context.Context, f *readFlags, console *render.Console) (_ history.Source, closeSource func(), _ error) {
	if f.export.path != "" {
		return a.openArchive(ctx, f.export, console)
	}
	js, err := a.dialReader(ctx, f)
	if err != nil {
		return nil, nil, err
	}
	stream := history.Stream{JetStream: js, Cluster: a.cluster, ConsumerName: f.consumerName, NoIndex: f.noIndex, Notes: console}
	if len(f.clusters) == 0 {
		a.noteOwner(ctx, js, console)
	}
	return stream, js.Conn().Close, nil
}

// read runs answer on the open log.
func (a *app) read(ctx context.Context, f *readFlags, answer func(*reading) error) error {
	since, until := f.query.Since, f.query.Until
	if until.Sequence != 0 && since.Sequence > until.Sequence || !until.Time.IsZero() && since.Time.After(until.Time) {
		return usagef("--since %s is after --until %s", since, until)
	}
	console := render.NewConsole(a.stdout, a.stderr, f.live)
	source, closeSource, err := a.openSource(ctx, f, console)
	if err != nil {
		return f.conclude(console, err)
	}
	defer closeSource()
	// Dying of a closed pipe would leave consumers behind.
	signal.Ignore(syscall.SIGPIPE)
	r := &reading{
		source: source, log: &history.Log{Source: source, Warn: console.Warn}, query: f.query, console: console,
		printer: &render.Printer{Out: console, Format: f.format, Colour: wantsColour(a.stdout), Note: console.NoteOnce},
	}
	if isTerminal(a.stderr) && !f.live {
		r.log.Source = console.WithProgress(source)
	}
	if !f.allNamespaces {
		r.query.Namespace = strings.TrimSpace(f.namespace)
	}
	return f.conclude(console, answer(r))
}

// conclude turns what a read returned into the command's result.
func (f *readFlags) conclude(console *render.Console, err error) error {
	outputErr := console.Close()
	failure := cmp.Or(err, outputErr)
	// The connection to NATS can break with the same error as the output.
	readerLeft := errors.Is(outputErr, syscall.EPIPE) && errors.Is(failure, syscall.EPIPE)
	// Only tail warns while it answers. The others do so afterwards.
	unchecked := err != nil && !f.live
	switch {
	case failure != nil && !readerLeft:
		return safeError{failure}
	case f.strict && (unchecked || console.Warned()):
		return errIncomplete
	}
	return nil
}

// safeError is an error that may quote the log.
type safeError struct{ error }

func (e safeError) Error() string { return render.Safe(e.error.Error()) }
func (e safeError) Unwrap() error { return e.error }

// readObjects is read for a command that takes TYPE[/NAME] or TYPE NAME.
func (a *app) readObjects(ctx context.Context, f *readFlags, args []string, answer func(*reading) error) error {
	return a.readObjectsOfClusters(ctx, f, args, func(all readings) error { return answer(all[0]) })
}

// selectObjects completes a reading's query from TYPE[/NAME] and the flags.
func (a *app) selectObjects(ctx context.Context, f *readFlags, r *reading, selection string) (err error) {
	q := &r.query
	archive, isExport := r.source.(*evidence.Archive)
	*q, err = f.selection.resolve(ctx, r.log, *q, selection, r.console.Note)
	if isExport && errors.Is(err, history.ErrUnknown) {
		return fmt.Errorf("this export holds %s: %w", archive.Scope, err)
	}
	if err != nil {
		return err
	}
	clusterScoped, err := r.log.ClusterScoped(ctx, *q)
	switch {
	case err != nil:
		return err
	case len(clusterScoped) > 0:
		// Together with other kinds, they are read with every namespace.
		if len(clusterScoped) == len(q.Kinds) {
			q.Namespace = subjects.ClusterScope
		}
	case len(q.Kinds) == 1 && q.Kinds[0] == subjects.NamespaceObject("").Kind:
		q.Namespace = cmp.Or(q.Name, q.Namespace)
	// The kube context's namespace says nothing about other clusters.
	case q.Namespace == "" && !f.allNamespaces && len(f.clusters) == 0:
		if q.Namespace, err = a.defaultNamespace(ctx, r); err != nil {
			return err
		}
	}
	// A namespace that is being followed may yet opt in.
	if q.Namespace != "" {
		if _, err = r.log.Namespace(ctx, q.Namespace); f.live && errors.Is(err, history.ErrUnknown) {
			r.console.Note("%v; waiting for it", err)
		} else if err != nil {
			return err
		}
	}
	r.printer.Namespaces = q.Namespace == ""
	// What is not in the export of one namespace must not be said to be in none.
	if isExport && subjects.KubernetesNamespace(archive.Scope.Namespace) != "" {
		q.Namespace = cmp.Or(q.Namespace, archive.Scope.Namespace)
	}
	return nil
}

// defaultNamespace returns the kube context's namespace if it is recorded, and otherwise "" for all.
func (a *app) defaultNamespace(ctx context.Context, r *reading) (string, error) {
	name, _, err := a.kubeLoader().Namespace()
	if err != nil {
		name = "default" // Reading works without a kubeconfig.
	}
	if _, err = r.log.Namespace(ctx, name); errors.Is(err, history.ErrUnknown) {
		return "", nil
	}
	return name, err
}

// checkChanges is [history.Log.Check] for a command that reads the changes too, and so hears of those without a user.
func (r *reading) checkChanges(ctx context.Context, q history.Query) ([]history.Warning, error) {
	q.Users, q.Where = history.Patterns{}, nil
	return r.log.Check(ctx, q)
}

// warn reports what a check of the log found. Commands check before they read, so that the
// answer holds all that was vouched for, and warn afterwards, so that the warnings stay in view.
func (r *reading) warn(warnings []history.Warning) {
	for _, warning := range warnings {
		warning.Text = r.prefix + warning.Text
		r.console.Warn(warning)
	}
}

// scope says where the command looked.
func (r *reading) scope() string {
	archive, exported := r.source.(*evidence.Archive)
	switch {
	case exported && archive.Scope.Namespace != "":
		return "this export of " + archive.Scope.String()
	case r.query.Namespace == "":
		return "any namespace"
	case r.query.Namespace == subjects.ClusterScope:
		return "the cluster"
	}
	return "namespace " + r.query.Namespace
}
