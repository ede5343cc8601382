package render

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/record"
)

// entryListing is the answer of history and tail.
var entryListing = listing[*history.Entry]{
	header: slices.Concat([]string{"time", "sequence", "change", "namespace", "kind", "name", "fields"}, authorHeader),
	cells: func(e *history.Entry) []string {
		// Spreadsheets do not all take a file for UTF-8.
		fields := strings.ReplaceAll(summarize(e, math.MaxInt), " → ", " -> ")
		name := e.Address.Object.Name
		return append([]string{exactTime(e.Time), fmt.Sprint(e.Sequence), string(e.Type), Namespace(e), e.Kind, name, fields},
			authorCells(e)...)
	},
	document: (*history.Entry).MarshalJSON,
	cluster:  clusterOf,
}

// EndEntries writes what [Printer.Entry] has held back.
func (p *Printer) EndEntries() error { return entryListing.end(p) }

// objectListing is the answer of get.
var objectListing = listing[history.Entry]{
	header: slices.Concat([]string{"namespace", "kind", "name", "change", "time", "sequence"}, authorHeader),
	cells: func(e history.Entry) []string {
		name := e.Address.Object.Name
		return append([]string{Namespace(&e), e.Kind, name, string(e.Type), exactTime(e.Time), fmt.Sprint(e.Sequence)},
			authorCells(&e)...)
	},
	document: func(e history.Entry) ([]byte, error) { return e.Data, nil },
	cluster:  func(e history.Entry) string { return clusterOf(&e) },
}

var authorHeader = []string{"user", "impersonator", "attribution", "manager", "sourceIP", "userAgent"}

func authorCells(e *history.Entry) []string {
	var manager string
	// On other records the manager is whoever wrote some time before.
	if e.Type == record.Created || e.Type == record.Updated {
		manager = e.Manager
	}
	address, agent := client(e)
	return []string{e.User, e.Impersonator(), string(e.Attribution), manager, address, agent}
}

// client returns where a change came from. Only the last address is the one that the API server saw: a client can make up the others.
func client(e *history.Entry) (address, agent string) {
	if e.Actor == nil {
		return "", ""
	}
	if addresses := e.Actor.SourceIPs; len(addresses) > 0 {
		address = addresses[len(addresses)-1]
	}
	return address, e.Actor.UserAgent
}

// credit is [author], and in the wide format also the client.
func (p *Printer) credit(e *history.Entry) string {
	text := author(e)
	if p.Format != Wide {
		return text
	}
	address, agent := client(e)
	if address != "" {
		text += " from " + Safe(address)
	}
	if agent != "" {
		text += " with " + Safe(agent)
	}
	return text
}

// byColumn is credit below the heading BY.
func (p *Printer) byColumn(e *history.Entry) string { return strings.TrimPrefix(p.credit(e), "by ") }

func clusterOf(e *history.Entry) string { return string(e.Address.Log) }

// namespacedTable writes rows whose first columns are the cluster and the namespace. Each is left out if there is only one.
func (p *Printer) namespacedTable(rows [][]string) error {
	for i := range rows {
		if !p.Namespaces {
			rows[i] = slices.Delete(rows[i], 1, 2)
		}
		if !p.Clusters {
			rows[i] = rows[i][1:]
		}
	}
	return Table(p.Out, rows)
}
