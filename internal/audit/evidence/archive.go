package evidence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/subjects"
)

// Archive is an export as a [history.Source]. A read takes many scans, so the
// messages are unpacked once into temporary files, which keeps memory flat.
type Archive struct {
	// Scope is what the export holds.
	Scope Scope
	// Report is from checking the file against its own seals, whoever made them.
	Report *Report

	cluster subjects.Log
	info    history.Info
	// spools keeps the sections apart, so that looking for a piece or an actor does not read every manifest.
	spools map[subjects.Section]*spool
}

// otherSections is the key of the spool for the small sections.
const otherSections subjects.Section = "_"

// OpenArchive reads a whole export. Unless lenient, it stops at the first
// message that does not match its seal. The caller closes the archive.
func OpenArchive(ctx context.Context, file io.Reader, lenient bool) (*Archive, error) {
	lines, err := newLineReader(file)
	if err != nil {
		return nil, err
	}
	a := &Archive{Scope: lines.header.Scope, cluster: lines.header.Cluster, spools: map[subjects.Section]*spool{}}
	sections := []subjects.Section{subjects.Manifests, subjects.Actors, subjects.Blobs, subjects.Cursors, progress.Section, otherSections}
	for _, section := range sections {
		spool, err := newSpool()
		if err != nil {
			return nil, errors.Join(err, a.Close())
		}
		a.spools[section] = spool
	}
	if err := a.unpack(ctx, lines, lenient); err != nil {
		return nil, errors.Join(err, a.Close())
	}
	return a, nil
}

func (a *Archive) unpack(ctx context.Context, lines *lineReader, lenient bool) error {
	checker := newExportChecker(lines.header, Trust{anyKey: true})
	a.Report = checker.report
	if err := a.storeProgress(lines); err != nil {
		return err
	}
	for {
		l, err := lines.next()
		if err != nil && l.Kind != endLine {
			return err
		}
		if len(a.Report.Faults) == 0 && l.Kind == endLine {
			checker.finish()
		} else if len(a.Report.Faults) == 0 {
			checker.add(&l)
		}
		if !lenient && !a.Report.Consistent() {
			return fmt.Errorf("it does not match its seals: %s; get another copy, or read it with --ignore-seals", a.Report.Faults[0])
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err = errors.Join(err, ctx.Err()); err == nil && l.Kind == messageLine {
			err = a.store(&l, lines)
		}
		if err != nil {
			return err
		}
	}
	h, newest := lines.header, checker.chain.previous
	a.info.First, a.info.ExactFrom, a.info.OnlyKinds = h.First, h.ExactFrom, h.kindNames(",")
	a.info.Last = max(a.info.Last, newest.To)
	a.info.Until = cmp.Or(h.Until.Time, a.info.Until)
	if a.info.Until.IsZero() || a.info.Until.After(h.Ends) || h.Until.Sequence > a.info.Last {
		a.info.Until = h.Ends
	}
	a.info.Past = !a.info.Until.Equal(h.Ends)
	if a.info.Since = cmp.Or(h.Since.Time, a.info.Since); a.info.Since.IsZero() && h.Since.Sequence != 0 {
		a.info.Since = a.info.Until
	}
	// Retention counts back from when the file was made, and has no hold on it after that.
	if complete := h.Created.Add(-newest.Retention()); newest.MaxAge > 0 && h.First > 1 && complete.After(a.info.Since) {
		a.info.Since = complete
	}
	for _, spool := range a.spools {
		if err := spool.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (a *Archive) store(l *line, lines *lineReader) error {
	if l.Sequence <= a.info.Last {
		return lines.damaged("its sequence is out of order")
	}
	message := l.message()
	if stored := storedTime(message.Header); !stored.IsZero() {
		if a.info.LastStored = stored; a.info.FirstStored.IsZero() {
			a.info.FirstStored = stored
		}
		// A window of sequences is dated by the messages just inside it.
		if since := a.Scope.Since.Sequence; since != 0 && l.Sequence >= since && a.info.Since.IsZero() {
			a.info.Since = stored
		}
		if l.Sequence <= a.Scope.Until.Sequence && stored.After(a.info.Until) {
			a.info.Until = stored
		}
	}
	a.info.Last = l.Sequence
	a.info.Messages++
	a.info.Bytes += uint64(len(message.Data))
	return a.spoolFor(message.Subject).append(message)
}

// storedTime stands in for the stream's timestamp, which no seal covers and so no export holds.
func storedTime(header map[string][]string) time.Time {
	var at time.Time
	if values := header["ce-time"]; len(values) > 0 {
		at, _ = time.Parse(time.RFC3339Nano, values[0]) // A foreign message has no time.
	}
	return at
}

// spoolFor takes a subject or a filter.
func (a *Archive) spoolFor(subject string) *spool {
	var section subjects.Section
	if tokens := strings.SplitN(subject, ".", 5); len(tokens) > 3 && strings.HasPrefix(tokens[3], "_") {
		section = subjects.Section(tokens[3])
	}
	if spool, own := a.spools[section]; own {
		return spool
	}
	return a.spools[otherSections]
}

// Close removes the temporary files.
func (a *Archive) Close() error {
	var err error
	for _, spool := range a.spools {
		err = errors.Join(err, spool.close())
	}
	return err
}

// Log implements [history.Source].
func (a *Archive) Log() subjects.Log { return a.cluster }

// Info implements [history.Source].
func (a *Archive) Info(context.Context) (history.Info, error) { return a.info, nil }

// Scan implements [history.Source]. A filter reads one section, or everything.
func (a *Archive) Scan(ctx context.Context, scan history.Scan) iter.Seq2[history.Message, error] {
	if scan.Filter != a.cluster.All() {
		return scanSpool(ctx, a.spoolFor(scan.Filter), scan)
	}
	all := func(func(history.Message, error) bool) {}
	for _, spool := range a.spools {
		all = merge(all, scanSpool(ctx, spool, scan))
	}
	return all
}

// merge joins two scans in the order of their sequences. An error has none, and so comes at once.
func merge(a, b iter.Seq2[history.Message, error]) iter.Seq2[history.Message, error] {
	return func(yield func(history.Message, error) bool) {
		next, stop := iter.Pull2(b)
		defer stop()
		other, otherErr, more := next()
		for message, err := range a {
			for ; more && other.Sequence < message.Sequence; other, otherErr, more = next() {
				if !yield(other, otherErr) || otherErr != nil {
					return
				}
			}
			if !yield(message, err) || err != nil {
				return
			}
		}
		for more && yield(other, otherErr) {
			other, otherErr, more = next()
		}
	}
}

func scanSpool(ctx context.Context, spool *spool, scan history.Scan) iter.Seq2[history.Message, error] {
	return func(yield func(history.Message, error) bool) {
		wanted := func(subject []byte, _ uint64) bool { return matches(scan.Filter, subject) }
		var err error
		if scan.Latest {
			wanted, err = latestOnly(ctx, spool, scan)
		}
		if err == nil {
			err = spool.scan(ctx, scan.From, scan.To, wanted, func(message history.Message) bool {
				message.Stored = storedTime(message.Header)
				return yield(message, nil)
			})
		}
		if err != nil {
			yield(history.Message{}, err)
		}
	}
}

// latestOnly spares a reader the decoding of all that a later message replaces. As that
// is only a hint, it lets everything through rather than remember too many subjects.
func latestOnly(ctx context.Context, spool *spool, scan history.Scan) (func([]byte, uint64) bool, error) {
	const maxSubjects = 200_000
	last := map[subjectKey]uint64{}
	err := spool.scan(ctx, scan.From, scan.To, func(subject []byte, sequence uint64) bool {
		if matches(scan.Filter, subject) && len(last) < maxSubjects {
			last[keyOf(string(subject))] = sequence
		}
		return false
	}, nil)
	return func(subject []byte, sequence uint64) bool {
		return matches(scan.Filter, subject) && last[keyOf(string(subject))] <= sequence
	}, err
}
