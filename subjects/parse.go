package subjects

import (
	"fmt"
	"strings"
)

// Address is what a subject of the log says about its messages.
type Address struct {
	Log     Log
	Section Section
	// Object holds whichever of namespace, kind and name the subject has, for
	// manifests, gaps, actors and blobs. Name is empty if its token was cut.
	Object Object
}

// Parse reads a subject of the log, or its twin under decklog.live.
func Parse(subject string) (Address, error) {
	rest, ok := strings.CutPrefix(subject, logRoot)
	if !ok {
		rest, ok = strings.CutPrefix(subject, liveRoot)
	}
	tokens := strings.Split(rest, ".")
	if !ok || len(tokens) < 2 {
		return Address{}, notOurs(subject)
	}
	address := Address{Log: Log(tokens[0])}
	if tokens = tokens[1:]; strings.HasPrefix(tokens[0], "_") {
		address.Section, tokens = Section(tokens[0]), tokens[1:]
	}
	switch address.Section {
	case Manifests, Actors:
		address.Object, ok = parseObject(tokens)
	case Gaps:
		address.Object.Kind, ok = parseKind(tokens)
	case Blobs:
		if ok = len(tokens) == 2; ok {
			address.Object.Namespace, ok = Unescape(tokens[0])
		}
	}
	if !ok {
		return Address{}, notOurs(subject)
	}
	return address, nil
}

func notOurs(subject string) error {
	return fmt.Errorf("%q is not a subject of a decklog log", subject)
}

func parseObject(tokens []string) (Object, bool) {
	if len(tokens) != 4 {
		return Object{}, false
	}
	namespace, namespaceOK := Unescape(tokens[0])
	kind, kindOK := parseKind(tokens[1:3])
	name, nameOK := Unescape(tokens[3])
	cut := len(tokens[3]) == maxToken && strings.Contains(tokens[3], cutMark)
	return Object{Namespace: namespace, Kind: kind, Name: name}, namespaceOK && kindOK && (nameOK || cut)
}

func parseKind(tokens []string) (Kind, bool) {
	if len(tokens) != 2 {
		return Kind{}, false
	}
	group, groupOK := unescapeGroup(tokens[0])
	resource, resourceOK := Unescape(tokens[1])
	return Kind{Group: group, Resource: resource}, groupOK && resourceOK
}
