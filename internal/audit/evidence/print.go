package evidence

import (
	"fmt"
	"io"
	"strings"
)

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
