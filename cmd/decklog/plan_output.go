package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/replicator"
)

func printFindings(out io.Writer, format string, findings []replicator.Finding) error {
	if format == "text" {
		_, err := io.WriteString(out, describeFindings(findings))
		return err
	}
	encoded, err := json.MarshalIndent(append([]replicator.Finding{}, findings...), "", "  ")
	if encoded = append(encoded, '\n'); err == nil && format == "yaml" {
		encoded, err = yaml.JSONToYAML(encoded)
	}
	if err == nil {
		_, err = out.Write(encoded)
	}
	return err
}

func describeFindings(findings []replicator.Finding) string {
	var text strings.Builder
	counts, heading := map[string]int{}, ""
	for _, finding := range findings {
		if counts[finding.Action]++; finding.Action == "keep" {
			continue
		}
		if finding.Source == "" {
			fmt.Fprintf(&text, "%s: %s: %s\n", render.Safe(finding.Position), finding.Action, render.Safe(finding.Message))
			continue
		}
		if source := finding.Kind + " " + finding.Source; source != heading {
			heading = source
			fmt.Fprintln(&text, source)
		}
		place := finding.Target
		if finding.Context != "" {
			place = strings.TrimSpace(place + " in context " + finding.Context)
		}
		if place != "" && finding.Message != "" {
			place += ": "
		}
		fmt.Fprintf(&text, "  %-8s  %s\n", finding.Action, render.Safe(place+finding.Message))
	}
	fmt.Fprintf(&text, "%d to create, %d to change, %d to adopt, %d to delete, %d refused, %d in conflict, %d in sync.\n",
		counts["create"], counts["update"]+counts["replace"], counts["adopt"], counts["delete"], counts["refuse"], counts["conflict"], counts["keep"])
	return text.String()
}
