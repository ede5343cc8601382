package evidence

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/decklog/decklog/internal/core/proof"
)

// VerifyExport checks a file against the seals in it: that its messages are the
// sealed ones, and that none is withheld which its scope calls for. It stops
// at the first fault. An error means that the file cannot be read.
func VerifyExport(ctx context.Context, file io.Reader, trust Trust) (*Report, error) {
	lines, err := newLineReader(file)
	if err != nil {
		return nil, err
	}
	checker := newExportChecker(lines.header, trust)
	for len(checker.report.Faults) == 0 {
		l, err := lines.next()
		if l.Kind == endLine {
			// A fault in the last range says more than a wrong count of lines does.
			checker.finish()
		}
		if l.Kind == endLine && (errors.Is(err, io.EOF) || !checker.report.Intact) {
			break
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		checker.add(&l)
	}
	return checker.report, nil
}

// Consistent reports whether all that is sealed matches its seals. Unsealed messages and unknown keys do not count against that.
func (r *Report) Consistent() bool {
	return !slices.ContainsFunc(r.Faults, func(f Fault) bool { return f.Kind != Unproven })
}

// exportChecker takes an export's lines in order. Its maps grow only by what
// sound seals cover, and one range more.
type exportChecker struct {
	header   header
	report   *Report
	chain    chain
	selector selector

	// seal is that of the range being read, and zero outside one.
	seal     proof.Seal
	tally    proof.Tally
	sequence uint64
	// withheld is the range's first message that should be there whole, once the range has proven true.
	withheld uint64
	// withheldState has the subjects whose last message before the window is withheld, so far.
	withheldState  map[subjectKey]uint64
	withheldPieces map[subjectKey]uint64
	firstUnsealed  uint64
}

func newExportChecker(h header, trust Trust) *exportChecker {
	report := &Report{Cluster: h.Cluster, Export: &h.Scope}
	return &exportChecker{
		header: h, report: report, chain: chain{trust: trust, report: report, first: h.First}, selector: selector{scope: h.Scope},
		withheldState: map[subjectKey]uint64{}, withheldPieces: map[subjectKey]uint64{},
	}
}

func (c *exportChecker) add(l *line) {
	if l.Kind == sealLine {
		c.addSeal(l)
		return
	}
	leaf := l.leaf()
	_, part := leaf.Place()
	switch {
	case leaf.Sequence == c.sequence:
		c.report.fault(Inserted, leaf.Sequence, leaf.Sequence, "the file has it twice")
	case leaf.Sequence < c.sequence || leaf.Sequence < c.chain.previous.From:
		c.report.fault(Reordered, leaf.Sequence, max(c.sequence, leaf.Sequence), "the file has them out of order")
	case !c.header.holds(part),
		c.chain.previous.Number != 0 && c.chain.previous.From < c.header.First && leaf.Sequence <= c.chain.previous.To:
		c.report.fault(Inserted, leaf.Sequence, leaf.Sequence, "it is outside what this export covers")
	case leaf.Sequence > c.seal.To:
		c.firstUnsealed = cmp.Or(c.firstUnsealed, leaf.Sequence)
		c.report.unsealed(leaf)
	case c.tally.Count == c.seal.Count:
		c.report.fault(Inserted, c.seal.From, c.seal.To, "there are more messages than seal %d covers", c.seal.Number)
	default:
		c.tally.Add(leaf)
		c.account(l, leaf)
	}
	c.sequence = leaf.Sequence
}

func (c *exportChecker) addSeal(l *line) {
	if c.firstUnsealed != 0 {
		c.report.fault(Inserted, c.firstUnsealed, c.sequence,
			"they lie outside the range of the seal before them: they were put there, or their seal was removed")
		return
	}
	if c.endRange(); len(c.report.Faults) > 0 {
		return
	}
	seal, ok := c.chain.add(l.Sequence, l.body())
	if ok {
		c.seal = seal
	} else if stray := c.chain.stray; stray != nil {
		c.report.fault(Altered, c.chain.previous.To+1, l.Sequence, "their seal is not valid: %s", stray.Detail)
	}
}

// account tracks the messages that are withheld though they are needed.
func (c *exportChecker) account(l *line, leaf proof.Leaf) {
	need, whole, key := c.selector.need(leaf), l.Kind == messageLine, keyOf(leaf.Subject)
	switch {
	case need == needed && !whole && c.withheld == 0:
		c.withheld = leaf.Sequence
	case need == neededIfLast && !whole:
		c.withheldState[key] = leaf.Sequence
	case need == neededIfLast, need == endsNeed:
		delete(c.withheldState, key)
	case need == neededIfReferred && !whole:
		c.withheldPieces[key] = leaf.Sequence
	}
	if whole && c.withheld == 0 {
		for _, piece := range piecesOf(leaf.Subject, l.Headers) {
			c.withheld = max(c.withheld, c.withheldPieces[piece])
		}
	}
}

func (c *exportChecker) endRange() {
	switch seal := c.seal; {
	case seal.Number == 0 || seal.From < c.header.First:
	case !maps.Equal(c.tally.Parts(), c.header.digests(seal)):
		c.report.fault(Altered, seal.From, seal.To,
			"the file's messages are not those that seal %d covers: one was changed, left out or added", seal.Number)
	case c.withheld != 0:
		c.report.fault(Removed, c.withheld, c.withheld, "the file withholds it, but it belongs to the export")
	default:
		c.report.verified(seal, c.tally.Count)
	}
	c.seal, c.tally, c.withheld = proof.Seal{}, proof.Tally{}, 0
}

func (c *exportChecker) finish() {
	if c.endRange(); len(c.report.Faults) > 0 {
		return
	}
	newest := c.chain.previous
	if c.firstUnsealed != 0 && newest.Number != 0 {
		c.report.fault(Unproven, c.firstUnsealed, c.sequence,
			"no seal covers them, so anyone could have written them; export again without --unsealed, or once they are sealed")
	} else if len(c.withheldState) > 0 {
		first := slices.Min(slices.Collect(maps.Values(c.withheldState)))
		c.report.fault(Removed, first, first, "the file withholds it, but it is part of the state at the window's start")
	}
	now := time.Now()
	if c.header.Created.Before(now) {
		now = c.header.Created
	}
	c.chain.finish(now, max(c.sequence, newest.To))
	if newest.Number == 0 {
		return
	}
	if until := c.header.Until; until == (Bound{}) || until.Time.After(newest.Newest) || until.Sequence > newest.To {
		c.report.note("The file ends with the log as it was on %s. It shows nothing about later changes.", stamp(newest.Time))
	}
	if c.header.First > 1 && newest.MaxAge > 0 {
		c.report.note("Records had expired, so the file shows the whole state from %s on at the earliest.", stamp(now.Add(-newest.Retention())))
	}
}
