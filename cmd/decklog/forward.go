package main

import (
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpguts"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/forward"
	"github.com/decklog/decklog/internal/audit/payload"
	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/internal/core/escape"
	"github.com/decklog/decklog/internal/core/probes"
	"github.com/decklog/decklog/subjects"
)

type forwardOptions struct {
	forward   forward.Config
	receiver  forward.ReceiverConfig
	query     history.Query
	selection selectionFlags
	// to and headers can hold secrets. They are parsed late, because a flag's error quotes its value.
	to      string
	headers []string

	template                      string
	allNamespaces, gaps, reselect bool
	resend, dismiss               string
	dryRun, remove                bool
	listen                        string
}

func (a *app) forwardCommand() *cobra.Command {
	var o forwardOptions
	command := &cobra.Command{
		Use:     "forward [TYPE[/NAME]] --name DURABLE --to URL",
		GroupID: groupServices,
		Short:   "Deliver records to an HTTP receiver",
		Long: `Posts the current state and then each change, at least once and in order for each
object. JetStream keeps the position under --name, so a restart resumes. Without
-n, every namespace is sent. With --field, --user or --change, no state is sent.

` + whenHelp,
		Example: `  decklog forward --name siem -n shop --to https://siem.example.com/in --token-file token
  decklog forward deploy --field 'spec.template.spec.containers[*].image' --template slack --name images --to "$SLACK_WEBHOOK"
  decklog forward --template loki --batch 500 --since 1h --dry-run
  decklog forward --name siem -n shop --to https://siem.example.com/in --resend refused`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if err := o.complete(command.Flags()); err != nil {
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
	addMomentFlag(flags, &o.query.Until, "until", "with --dry-run, end at `WHEN`")
	o.selection.addForObjects(flags, &o.query)
	o.selection.addForChanges(flags, &o.query)
	flags.BoolVar(&o.reselect, "reselect", false, "let a name go on from its position although its selection has changed")
	addPayloadFlag(flags, &o.forward.Format.Payload)
	flags.StringVar(&o.template, "template", "",
		"`file` with a Go template for the body, or one of "+strings.Join(forward.ShippedTemplates(), ", "))
	flags.StringVar(&o.forward.Format.ContentType, "content-type", "", "`type` of the body (default application/json for a template file)")
	flags.IntVar(&o.forward.Format.Batch, "batch", 0, "send lists of up to `N` records (default each by itself)")
	flags.IntVar(&o.forward.Parallel, "parallel", 1, "keep up to `N` requests in flight; each object keeps its order")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the bodies for past records and exit; sends and stores nothing")
	flags.BoolVar(&o.gaps, "gaps", true, "also send the records that say when changes may be missing or late")
	flags.DurationVar(&o.query.ActorWait, "actor-wait", history.AuditDelay,
		"how long after a change to hold it back for its user's name, if an audit webhook is set up")
	flags.StringArrayVarP(&o.headers, "header", "H", nil, "`'Name: value'` to add to each request; repeatable")
	flags.StringVar(&o.receiver.Credentials.HeaderFile, "header-file", "", "file of such headers, one a line")
	flags.StringVar(&o.receiver.Credentials.TokenFile, "token-file", "", "file with a bearer token")
	flags.StringVar(&o.receiver.Credentials.SigningFile, "signing-secret-file", "",
		"file of Standard Webhooks secrets (whsec_...), one a line")
	flags.StringVar(&o.receiver.CAFile, "ca-file", "", "CA certificates for the receiver (default the system's)")
	flags.DurationVar(&o.receiver.Timeout, "timeout", 30*time.Second, "limit for each request")
	flags.DurationVar(&o.forward.MaxBackoff, "max-backoff", 30*time.Second,
		"longest wait between attempts, unless Retry-After asks for more")
	flags.IntSliceVar(&o.receiver.RefuseOn, "refuse-on", []int{400, 409, 413, 422},
		"`statuses` after which a record is set aside, not tried again")
	flags.StringVar(&o.resend, "resend", "",
		"send these `records` again and exit: sequences such as 12,15, or 'refused' for all that were set aside")
	flags.StringVar(&o.dismiss, "dismiss", "", "give up these refused `records` and exit; written as for --resend")
	flags.BoolVar(&o.remove, "remove", false, "delete the position and refusals of a stopped forwarder, and exit")
	flags.StringVar(&o.forward.Stream.ConsumerName, "consumer-name", "", "for a NATS login that may use only the consumers `NAME`-0 to NAME-7")
	addListenFlag(flags, &o.listen)
	command.MarkFlagsMutuallyExclusive("resend", "dismiss", "dry-run", "remove")
	return command
}

const maxBatch, maxParallel = 10_000, 1000

// completeFormat checks the flags that shape the requests.
func (o *forwardOptions) completeFormat(flags *pflag.FlagSet) (err error) {
	format := &o.forward.Format
	if flags.Changed("batch") && (format.Batch < 1 || format.Batch > maxBatch) {
		return fmt.Errorf("--batch takes a number from 1 to %d", maxBatch)
	}
	if o.receiver.Parallel = o.forward.Parallel; o.forward.Parallel < 1 || o.forward.Parallel > maxParallel {
		return fmt.Errorf("--parallel takes a number from 1 to %d", maxParallel)
	}
	if format.ContentType = strings.TrimSpace(format.ContentType); format.ContentType != "" {
		name, _, err := mime.ParseMediaType(format.ContentType)
		if err != nil || !strings.Contains(name, "/") || !httpguts.ValidHeaderFieldValue(format.ContentType) {
			return errors.New("--content-type takes a media type, such as application/json")
		}
	}
	if !flags.Changed("template") {
		return nil
	}
	if format.Template, err = forward.LoadTemplate(o.template); err != nil {
		return fmt.Errorf("--template %s: %w", o.template, err)
	}
	o.receiver.Credentials.Scheme = format.Template.Scheme
	if format.Template.ShowsFields && !flags.Changed("payload") {
		format.Payload = payload.Change
	}
	return nil
}

// complete checks the flags and fills in what follows from them.
func (o *forwardOptions) complete(flags *pflag.FlagSet) (err error) {
	if err := o.completeFormat(flags); err != nil {
		return err
	}
	if o.forward.Name == "" && !o.dryRun {
		return errors.New("--name is required: JetStream keeps the position under it")
	}
	if err := forward.CheckName(o.forward.Name); err != nil && !o.dryRun {
		return fmt.Errorf("--name: %w", err)
	}
	if o.sends() && o.to == "" {
		return errors.New("--to is required: give the receiver's URL, or --dry-run to see what would be sent")
	}
	if o.receiver.URL, err = forward.ParseURL(o.to); err != nil && o.sends() {
		return fmt.Errorf("--to: %w", err)
	}
	if !o.query.Until.IsZero() && !o.dryRun {
		return errors.New("--until is only for --dry-run")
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

func (o *forwardOptions) sends() bool { return !o.dryRun && !o.remove && o.dismiss == "" }

func (a *app) forward(ctx context.Context, o *forwardOptions, selection string) error {
	sequences, err := parseSequences(o.resend + o.dismiss)
	if err != nil {
		return err
	}
	config, connect := o.forward, a.dialNATS
	if o.sends() && o.resend == "" {
		a.runsUntilStopped()
		saveMemory(50)
		connect = a.keepNATS
	}
	if o.sends() {
		if config.Receiver, err = forward.NewReceiver(o.receiver); err != nil {
			return err
		}
	}
	if config.Stream.JetStream, err = connect(); err != nil {
		return err
	}
	defer config.Stream.JetStream.Conn().Close()
	metrics := probes.NewRegistry()
	config.Stream.Cluster, config.Log, config.Metrics = a.cluster, a.log, metrics
	config.Select = func(ctx context.Context, log *history.Log) (history.Subscription, error) {
		return a.selectToForward(ctx, log, o, selection)
	}
	forwarder := forward.New(config)

	switch {
	case o.dryRun:
		return forwarder.Preview(ctx, a.printBody)
	case o.remove:
		if err = forwarder.Remove(ctx); err == nil {
			fmt.Fprintf(a.stdout, "Removed %s.\n", config.Name)
		}
		return err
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

// printBody prints a body as it would be sent, except that it cannot steer a terminal.
func (a *app) printBody(body []byte) error {
	text := strings.TrimSuffix(string(body), "\n")
	if isTerminal(a.stdout) {
		steers := func(r rune) bool { return r != '\n' && r != '\t' && escape.IsControl(r) }
		text = escape.Runes(text, steers, func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
	}
	_, err := fmt.Fprintln(a.stdout, text)
	return err
}

func (a *app) selectToForward(ctx context.Context, log *history.Log, o *forwardOptions, text string) (history.Subscription, error) {
	q, err := o.selection.resolve(ctx, log, o.query, text, func(format string, args ...any) { a.log.Warn().Msgf(format, args...) })
	types, _, _ := strings.Cut(text, "/")
	s := history.Subscription{Query: q, Reselect: o.reselect, Spelling: history.Spelling{
		Labels: o.selection.labels, Kinds: categories(types, q.Kinds),
		ExcludeKinds: categories(strings.Join(o.selection.exclude, ","), q.ExcludeKinds),
	}}
	if err != nil || q.Namespace == "" {
		return s, err
	}
	if _, err = log.Namespace(ctx, q.Namespace); errors.Is(err, history.ErrUnknown) {
		a.log.Warn().Msgf("%v; it may yet opt in", err)
		return s, nil
	}
	return s, err
}

// categories returns a list of types as it was written, if a word in it stands for several kinds.
func categories(types string, kinds []subjects.Kind) string {
	words := strings.FieldsFunc(strings.ToLower(types), func(r rune) bool { return r == ',' || r == ' ' })
	if len(kinds) <= len(words) {
		return ""
	}
	slices.Sort(words)
	return strings.Join(words, ",")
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
