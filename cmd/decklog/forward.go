package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/forward"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/probes"
)

type forwardOptions struct {
	forward  forward.Config
	receiver forward.ReceiverConfig
	query    history.Query
	// to and headers can hold secrets. They are parsed late, because a flag's error quotes its value.
	to      string
	headers []string

	allNamespaces, gaps bool
	resend, dismiss     string
	listen              string
}

func (a *app) forwardCommand() *cobra.Command {
	var o forwardOptions
	command := &cobra.Command{
		Use:     "forward [TYPE[/NAME]] --name DURABLE --to URL",
		GroupID: groupServices,
		Short:   "Deliver records to an HTTP receiver",
		Long: `Posts the current state and then each change as CloudEvents, in order and at
least once. JetStream keeps the position under --name, so a restart resumes.
Without -n, every namespace is sent.

` + whenHelp,
		Example: `  decklog forward --name siem -n shop --to https://siem.example.com/in --token-file token
  decklog forward --name siem -n shop --to https://siem.example.com/in --resend refused`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if err := o.complete(); err != nil {
				return usageError{err}
			}
			return a.forward(command.Context(), &o, strings.TrimSpace(strings.Join(args, "/")))
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.forward.Name, "name", "", "name of the durable consumer that keeps the position")
	flags.StringVar(&o.to, "to", "", "`URL` of the receiver")
	flags.StringVarP(&o.query.Namespace, "namespace", "n", "", "namespace to send (default all)")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "send every namespace")
	addMomentFlag(flags, &o.query.Since, "since", "start a new name with the changes since `WHEN`, not with the current state")
	flags.BoolVar(&o.gaps, "gaps", true, "also send the records that say when changes may be missing or late")
	flags.DurationVar(&o.query.ActorWait, "actor-wait", history.AuditDelay, "how long after a change to hold it back for its user's name, if an audit webhook is set up")
	flags.StringArrayVarP(&o.headers, "header", "H", nil, "`'Name: value'` to add to each request; repeatable")
	flags.StringVar(&o.receiver.Credentials.HeaderFile, "header-file", "", "file of such headers, one a line")
	flags.StringVar(&o.receiver.Credentials.TokenFile, "token-file", "", "file with a bearer token")
	flags.StringVar(&o.receiver.Credentials.SigningFile, "signing-secret-file", "", "file of Standard Webhooks secrets (whsec_...), one a line")
	flags.StringVar(&o.receiver.CAFile, "ca-file", "", "CA certificates for the receiver (default the system's)")
	flags.DurationVar(&o.receiver.Timeout, "timeout", 30*time.Second, "limit for each request")
	flags.DurationVar(&o.forward.MaxBackoff, "max-backoff", 30*time.Second, "longest wait between attempts, unless Retry-After asks for more")
	flags.IntSliceVar(&o.receiver.RefuseOn, "refuse-on", []int{400, 409, 413, 422}, "`statuses` after which a record is set aside, not tried again")
	flags.StringVar(&o.resend, "resend", "", "send these `records` again and exit: sequences such as 12,15, or 'refused' for all that were set aside")
	flags.StringVar(&o.dismiss, "dismiss", "", "give up these refused `records` and exit; written as for --resend")
	flags.StringVar(&o.forward.Stream.ConsumerName, "consumer-name", "", "for a NATS login that may use only the consumers `NAME`-0 to NAME-7")
	addListenFlag(flags, &o.listen)
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("name"), command.MarkFlagRequired("to")))
	command.MarkFlagsMutuallyExclusive("resend", "dismiss")
	return command
}

// complete checks the flags and fills in what follows from them.
func (o *forwardOptions) complete() (err error) {
	if err := forward.CheckName(o.forward.Name); err != nil {
		return fmt.Errorf("--name: %w", err)
	}
	if o.receiver.URL, err = forward.ParseURL(o.to); err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	o.receiver.Header = http.Header{}
	for _, header := range o.headers {
		if err := forward.AddHeader(o.receiver.Header, header); err != nil {
			return fmt.Errorf("--header: %w", err)
		}
	}
	if o.receiver.Header.Get("User-Agent") == "" {
		o.receiver.Header.Set("User-Agent", "decklog/"+version())
	}
	if o.receiver.Timeout <= 0 || o.forward.MaxBackoff <= 0 {
		return errors.New("--timeout and --max-backoff must be more than 0, such as 30s")
	}
	if slices.ContainsFunc(o.receiver.RefuseOn, func(status int) bool {
		return status < 400 || status > 599 || status == http.StatusTooManyRequests
	}) {
		return errors.New("--refuse-on takes HTTP statuses from 400 to 599, except 429, which asks for another try")
	}
	// Which of the two wins would decide whose manifests leave.
	if o.query.Namespace = strings.TrimSpace(o.query.Namespace); o.allNamespaces && o.query.Namespace != "" {
		return errors.New("give -n or -A, not both")
	}
	if strings.Contains(o.query.Namespace, ",") {
		return errors.New("-n takes one namespace: run a forwarder for each, or give -A")
	}
	o.forward.NoGaps = !o.gaps
	return nil
}

func (a *app) forward(ctx context.Context, o *forwardOptions, selection string) error {
	sequences, err := parseSequences(o.resend + o.dismiss)
	if err != nil {
		return err
	}
	config, connect := o.forward, a.dialNATS
	if o.resend+o.dismiss == "" {
		a.runsUntilStopped()
		connect = a.keepNATS
	}
	if config.Receiver, err = forward.NewReceiver(o.receiver); err != nil {
		return err
	}
	if config.Stream.JetStream, err = connect(); err != nil {
		return err
	}
	defer config.Stream.JetStream.Conn().Close()
	metrics := probes.NewRegistry()
	config.Stream.Cluster, config.Log, config.Metrics = a.cluster, a.log, metrics
	config.Select = func(ctx context.Context, log *history.Log) (history.Query, error) {
		return a.selectToForward(ctx, log, o.query, selection)
	}
	forwarder := forward.New(config)

	switch {
	case o.resend != "":
		var count int
		err := forwarder.Resend(ctx, sequences, func(e history.Entry) {
			count++
			fmt.Fprintf(a.stdout, "Sent %d: %s %s\n", e.Sequence, render.Safe(string(e.Type)), render.Safe(e.Subject))
		})
		if err == nil && count == 0 {
			fmt.Fprintln(a.stdout, "No record is set aside.")
		}
		return err
	case o.dismiss != "":
		dismissed, err := forwarder.Dismiss(ctx, sequences)
		for _, sequence := range dismissed {
			fmt.Fprintf(a.stdout, "Dismissed %d\n", sequence)
		}
		return err
	}
	return a.runServices(ctx, o.listen, metrics, forwarder)
}

func (a *app) selectToForward(ctx context.Context, log *history.Log, q history.Query, selection string) (_ history.Query, err error) {
	if q.Kinds, q.Name, err = log.Resolve(ctx, q.Namespace, selection); err != nil || q.Namespace == "" {
		return q, err
	}
	if _, err = log.Namespace(ctx, q.Namespace); errors.Is(err, history.ErrUnknown) {
		a.log.Warn().Msgf("%v; it may yet opt in", err)
		return q, nil
	}
	return q, err
}

// parseSequences reads the value of --resend or --dismiss. It returns none for all that were refused.
func parseSequences(text string) (sequences []uint64, err error) {
	if tidy := strings.ToLower(strings.TrimSpace(text)); text == "" || tidy == "refused" || tidy == "all" {
		return nil, nil
	}
	// The list may be pasted from a log line.
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(", []", r) }) {
		sequence, err := strconv.ParseUint(strings.TrimPrefix(word, "seq:"), 10, 63)
		if err != nil || sequence == 0 {
			sequences = nil
			break
		}
		sequences = append(sequences, sequence)
	}
	if len(sequences) == 0 {
		return nil, usagef("%q names no records: give sequences such as 12,15, or 'refused' for all that were set aside", text)
	}
	return sequences, nil
}
