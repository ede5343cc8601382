package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// This file words the kinds whose names say nothing, and whose changed fields say little.

func isEvent(e *history.Entry) bool {
	return e.Address.Object.Kind == subjects.Kind{Resource: "events"}
}

// describeEvent returns such as: Warning BackOff pod/web-1: Back-off restarting failed container (x19).
func describeEvent(event []byte) string {
	const longest = 200
	text := func(path ...string) string { return shorten(strings.TrimSpace(manifest.Text(event, path...)), longest) }
	about := strings.ToLower(text("involvedObject", "kind")) + "/" + text("involvedObject", "name")
	line := strings.TrimSpace(fmt.Sprintf("%s %s %s: %s", text("type"), text("reason"), about, text("message")))
	if count := cmp.Or(string(manifest.Field(event, "series", "count")), string(manifest.Field(event, "count")), "1"); count != "1" {
		line += " (x" + count + ")"
	}
	return line
}

func isBinding(e *history.Entry) bool {
	kind := e.Address.Object.Kind
	return kind.Group == "rbac.authorization.k8s.io" && strings.HasSuffix(kind.Resource, "rolebindings")
}

// describeBinding returns such as: ClusterRole/admin given to User/alice; taken from Group/ops.
func describeBinding(e *history.Entry, most int) string {
	role := manifest.Text(e.Data, "roleRef", "kind") + "/" + shorten(manifest.Text(e.Data, "roleRef", "name"), 120)
	list := func(names []string) string {
		return cmp.Or(listSome(names, most, func(name string) string { return shorten(name, 120) }), "nobody")
	}
	now := subjectsOf(e.Data)
	switch {
	case e.Type == record.Created:
		return role + " given to " + list(now)
	case e.Type == record.Deleted:
		return role + " taken from " + list(now)
	case e.Before == nil:
		return role + " held by " + list(now)
	}
	var changes []string
	before := subjectsOf(e.Before)
	if gained := without(now, before); len(gained) > 0 {
		changes = append(changes, "given to "+list(gained))
	}
	if lost := without(before, now); len(lost) > 0 {
		changes = append(changes, "taken from "+list(lost))
	}
	if len(changes) == 0 {
		return ""
	}
	return role + " " + strings.Join(changes, "; ")
}

func subjectsOf(binding []byte) (names []string) {
	for subject := range manifest.Elements(manifest.Field(binding, "subjects")) {
		name := manifest.Text(subject, "name")
		if namespace := manifest.Text(subject, "namespace"); namespace != "" {
			name = namespace + ":" + name
		}
		names = append(names, manifest.Text(subject, "kind")+"/"+name)
	}
	return names
}

func without(names, others []string) []string {
	sorted := slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}
