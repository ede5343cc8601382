// Package evidence checks a log against its seals, and writes and checks exports.
//
// It trusts the public keys that it is given and the local clock. A stream's
// settings and timestamps, and an export's first line, are only claims.
package evidence

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/subjects"
)

// FaultKind says what was done to a range.
type FaultKind string

// The kinds of fault. That a range differs from its seal is proven; which of
// the first four befell it is the likeliest reading.
const (
	Altered   FaultKind = "altered"
	Removed   FaultKind = "removed"
	Inserted  FaultKind = "inserted"
	Reordered FaultKind = "reordered"
	// Unproven ranges have no seal by a key that was given.
	Unproven FaultKind = "unproven"
)

// Fault is a range of stream sequences that does not verify.
type Fault struct {
	Kind   FaultKind `json:"kind"`
	From   uint64    `json:"from"`
	To     uint64    `json:"to"`
	Detail string    `json:"detail"`
}

func (f Fault) String() string {
	return fmt.Sprintf("%s: %s: %s", sequences(f.From, f.To), f.Kind, f.Detail)
}

func sequences(from, to uint64) string {
	if from >= to {
		return fmt.Sprintf("sequence %d", from)
	}
	return fmt.Sprintf("sequences %d to %d", from, to)
}

// maxFaults bounds the list in a report. Removing one message can shift every range after it.
const maxFaults = 10

// Report is the outcome of a verification.
type Report struct {
	Cluster subjects.Log `json:"cluster"`
	Intact  bool         `json:"intact"`
	// Faults are the first few, in stream order, and MoreFaults counts the rest.
	Faults     []Fault `json:"faults,omitempty"`
	MoreFaults int     `json:"moreFaults,omitempty"`
	// Export is set for a file.
	Export *Scope `json:"export,omitempty"`

	Seals uint64 `json:"seals"`
	// Verified counts the messages that match their seals, which lie between From and To.
	Verified uint64 `json:"verified"`
	From     uint64 `json:"from,omitempty"`
	To       uint64 `json:"to,omitempty"`
	// Expired is the last sequence that retention has dropped. Expiring counts
	// the messages after it that cannot be checked, as part of their range is gone.
	Expired  uint64 `json:"expired,omitempty"`
	Expiring uint64 `json:"expiring,omitempty"`
	// Unsealed counts the messages that no seal covers yet, seals aside, and
	// UnsealedRecords those among them that are not cursors or heartbeats.
	Unsealed        uint64 `json:"unsealed"`
	UnsealedRecords uint64 `json:"unsealedRecords"`

	Keys []KeyUse `json:"keys,omitempty"`
	// Newest is the newest seal. A later verification can be asked to find it again.
	Newest Anchor `json:"newestSeal,omitzero"`
	// Notes are sentences on what limits the proof.
	Notes []string `json:"notes,omitempty"`
}

// KeyUse says when a key signed.
type KeyUse struct {
	ID    string    `json:"id"`
	Seals uint64    `json:"seals"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

func (r *Report) fault(kind FaultKind, from, to uint64, format string, args ...any) {
	r.Faults = append(r.Faults, Fault{Kind: kind, From: from, To: to, Detail: fmt.Sprintf(format, args...)})
	slices.SortStableFunc(r.Faults, func(a, b Fault) int { return cmp.Compare(a.From, b.From) })
	if len(r.Faults) > maxFaults {
		r.Faults, r.MoreFaults = r.Faults[:maxFaults], r.MoreFaults+1
	}
}

// reread changes the kind of the fault that starts at from, when later messages explain it better.
func (r *Report) reread(from uint64, kind FaultKind, detail string) {
	if at := slices.IndexFunc(r.Faults, func(f Fault) bool { return f.From == from }); at >= 0 {
		r.Faults[at].Kind, r.Faults[at].Detail = kind, detail
	}
}

func (r *Report) note(format string, args ...any) {
	const maxNotes = 20
	if len(r.Notes) < maxNotes {
		r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
	}
}

func (r *Report) verified(seal proof.Seal, count uint64) {
	r.Verified += count
	r.From, r.To = cmp.Or(r.From, seal.From), seal.To
}

func (r *Report) unsealed(leaf proof.Leaf) {
	if section, _ := leaf.Place(); section != subjects.Seals {
		r.Unsealed++
		if !routine(section) {
			r.UnsealedRecords++
		}
	}
}

// routine reports whether the sealer is in no hurry over a section.
func routine(section subjects.Section) bool {
	return section == subjects.Cursors || section == progress.Section || section == subjects.Heartbeats || section == subjects.Seals
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Anchor names one seal. Its time tells a seal that has expired from one that was cut off.
type Anchor struct {
	Time time.Time
	Hash proof.Digest
}

const anchorTime = "20060102T150405Z"

func (a Anchor) String() string { return a.Time.UTC().Format(anchorTime) + "-" + a.Hash.String() }

// MarshalText implements [encoding.TextMarshaler].
func (a Anchor) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads what String wrote, or the hash alone.
func (a *Anchor) UnmarshalText(text []byte) (err error) {
	*a = Anchor{}
	hash := strings.Trim(string(text), " \t\r\n\"'")
	if when, rest, found := strings.Cut(hash, "-"); found {
		hash = rest
		a.Time, err = time.Parse(anchorTime, strings.ToUpper(when))
	}
	if err != nil || a.Hash.UnmarshalText([]byte(hash)) != nil || a.Hash == (proof.Digest{}) {
		return fmt.Errorf("give the whole of what an earlier verify printed as the newest seal: "+
			"a time such as %s, a hyphen and 64 hex digits", anchorTime)
	}
	return nil
}

// Print writes the report for people.
func (r *Report) Print(out io.Writer) error {
	var text strings.Builder
	line := func(heading, format string, args ...any) {
		fmt.Fprintf(&text, "%-13s%s\n", heading+":", fmt.Sprintf(format, args...))
	}
	if r.Export != nil {
		line("Export", "cluster %s, %s", r.Cluster, r.Export)
	} else {
		line("Log", "%s", r.Cluster.Stream())
	}
	for _, fault := range r.Faults {
		line("FAULT", "%s", fault)
	}
	if r.MoreFaults > 0 {
		line("FAULT", "and %d more", r.MoreFaults)
	}
	switch {
	case r.Intact && r.Verified > 0:
		line("Intact", "%s in %s, under %s", counted(r.Verified, "message"), sequences(r.From, r.To), counted(r.Seals, "seal"))
	case r.Intact:
		line("Intact", "%s, but no message that they cover is left to check", counted(r.Seals, "seal"))
	}
	if r.Expired > 0 {
		line("Expired", "%s, as the sealed retention allows", sequences(1, r.Expired))
	}
	if r.Expiring > 0 {
		line("Expiring", "%s cannot be checked, as the start of the range has expired", counted(r.Expiring, "message"))
	}
	// Checking an export stops at its first fault.
	if r.Export == nil || r.Intact {
		if r.Unsealed == 0 {
			line("Unsealed", "0 messages")
		} else {
			line("Unsealed", "%s at the tail, %d of them other than cursors and heartbeats", counted(r.Unsealed, "message"), r.UnsealedRecords)
		}
	}
	for _, key := range r.Keys {
		line("Key", "%s made %s from %s to %s", key.ID, counted(key.Seals, "seal"), stamp(key.First), stamp(key.Last))
	}
	for _, note := range r.Notes {
		line("Note", "%s", note)
	}
	if r.Intact {
		line("Newest seal", "%s", r.Newest)
		text.WriteString("Keep it outside NATS: `decklog verify --seal SEAL` later shows whether the tail was cut.\n")
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func counted(count uint64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
