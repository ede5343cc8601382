package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/decklog/decklog/internal/core/logging"
	"github.com/decklog/decklog/internal/core/natsconn"
	"github.com/decklog/decklog/subjects"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// Command groups, as --help shows them.
const (
	groupServices = "services"
	groupReading  = "reading"
	groupEvidence = "evidence"
	groupAdmin    = "admin"
)

// app holds what every command shares.
type app struct {
	stdin          *interruptibleReader
	stdout, stderr io.Writer
	log            zerolog.Logger

	cluster             string
	kubeconfig, context string
	nats                natsconn.Options
	jetStreamDomain     string
	logLevel, logFormat string
	// clusterNamed is true if the user chose the cluster, and cluster is not just the default.
	clusterNamed bool
	// started turns true once the command line is accepted. Earlier errors are wrong usage.
	started bool
	// endless is set by [app.runsUntilStopped].
	endless atomic.Bool
}

// usageError is a mistake on the command line that a command finds itself.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs a command line and returns the exit status.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: &interruptibleReader{ctx: ctx, source: stdin}, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl decklog"}
	}
	root.SetArgs(args[1:])
	command, err := a.runInterruptibly(ctx, root)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintf(stderr, "decklog: %v\n", err)
	if !errors.Is(err, errInterrupted) && (!a.started || errors.As(err, new(usageError))) {
		fmt.Fprintf(stderr, "See '%s --help'.\n", command.CommandPath())
		return exitUsage
	}
	return exitFailed
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "decklog",
		Short: "An audit log of Kubernetes namespaces on NATS JetStream, and a Secret replicator",
		Long: `decklog records every change in opted-in Kubernetes namespaces to NATS JetStream,
replays that history for audit, and keeps copies of Secrets across namespaces.

Start with 'decklog run'. Every flag can also be set as DECKLOG_<FLAG>, such as
DECKLOG_NATS_URL for --nats-url.`,
		Version:           version(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return a.prepare(command) },
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)

	flags := root.PersistentFlags()
	flags.StringVar(&a.cluster, "cluster-name", "default", "DNS label that picks the streams; the same for every service of one cluster")
	flags.StringVar(&a.logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&a.logFormat, "log-format", "auto", "text, json, or auto for text on a terminal")
	a.addKubeFlags(flags)
	a.addNATSFlags(flags)

	root.AddGroup(
		&cobra.Group{ID: groupServices, Title: "Services:"},
		&cobra.Group{ID: groupReading, Title: "Reading the log:"},
		&cobra.Group{ID: groupEvidence, Title: "Evidence:"},
		&cobra.Group{ID: groupAdmin, Title: "Administration:"},
	)

	// Services.
	root.AddCommand(a.runCommand(), a.collectorCommand(), a.replicatorCommand(), a.forwardCommand(), a.indexCommand(), a.uiCommand())

	// Reading the log.
	root.AddCommand(a.tailCommand(), a.historyCommand(), a.getCommand(), a.diffCommand(), a.statusCommand())
	root.AddCommand(a.atCommand())

	// Evidence.
	root.AddCommand(a.keygenCommand(), a.verifyCommand(), a.exportCommand())

	// Administration.
	root.AddCommand(a.planCommand(), a.copiesCommand())
	root.AddCommand(a.setupCommand(), a.redactionsCommand())
	root.AddCommand(a.actorsCommand())
	root.AddCommand(a.credentialsCommand())

	root.AddCommand(a.versionCommand())
	return root
}

// prepare fills in flags from the environment and checks the shared ones.
func (a *app) prepare(command *cobra.Command) error {
	err := flagsFromEnvironment(command.Flags())
	if err = errors.Join(err, command.ValidateRequiredFlags(), command.ValidateFlagGroups(), subjects.CheckCluster(a.cluster)); err != nil {
		return err
	}
	if a.log, err = logging.New(a.stderr, isTerminal(a.stderr), wantsColour(a.stderr), a.logLevel, a.logFormat); err != nil {
		return err
	}
	logging.CaptureKlog(a.log)
	a.nats.Name = "decklog " + command.Name()
	a.clusterNamed = command.Flags().Changed("cluster-name")
	a.started = true
	return nil
}

func flagsFromEnvironment(flags *pflag.FlagSet) error {
	var failures []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "DECKLOG_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(variable)
		if value == "" || flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		if err := flags.Set(flag.Name, value); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", variable, err))
		}
	})
	return errors.Join(failures...)
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func wantsColour(out io.Writer) bool {
	return isTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
