// Package actors turns audit events and admission calls into the log's actor
// records. It only gathers evidence: the history package joins it to changes.
//
// Bodies are read for their uid and versions and then dropped. No error or log
// line quotes one, because they can hold Secret values.
package actors

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Callers choose much of an actor's text, so these keep its record small.
const (
	maxText      = 512
	maxGroups    = 32
	maxAddresses = 4
)

// claim says that an actor asked for a write to an object.
type claim struct {
	object subjects.Object
	actor  record.Actor
}

func (c claim) record(log subjects.Log) (record.Record, error) {
	a := c.actor
	for _, text := range []*string{
		&a.User, &a.Impersonator, &a.Role, &a.Session, &a.UserAgent, &a.Subresource, &a.RequestID, &a.UID, &a.FromVersion, &a.Version,
	} {
		*text = clip(*text)
	}
	a.Groups = clipAll(a.Groups[:min(len(a.Groups), maxGroups)])
	a.SourceIPs = clipAll(a.SourceIPs[max(0, len(a.SourceIPs)-maxAddresses):])
	r, err := record.NewNote(log.Actor(c.object), record.ActorNote, a.Began, a)
	// The ID leaves out the source, so that an import knows what the webhook
	// stored. It does not rest on the audit ID alone, which a client can choose.
	// It leaves out the session too, as it did in releases that stored none.
	user := a.User
	if a.Role != "" && a.Impersonator == "" {
		user = a.Role
	}
	r.ID = record.NewID(r.Subject, a.RequestID+" "+strconv.FormatInt(a.Began.UnixMicro(), 10)+" "+user)
	return r, err
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

func clipAll(texts []string) []string {
	clipped := make([]string, len(texts))
	for i, text := range texts {
		clipped[i] = clip(text)
	}
	return clipped
}

// withSession tells apart the people who share an IAM role on EKS, as role:session. The role stays
// in the name because callers choose their session's, and could otherwise pass for any user.
func withSession(actor record.Actor, sessions []string) record.Actor {
	login := &actor.User
	if actor.Impersonator != "" {
		login = &actor.Impersonator
	}
	// A node's session is its instance, and EKS's own parts have a new one each time.
	if len(sessions) == 0 || sessions[0] == "" || strings.HasPrefix(*login, "system:") || strings.HasPrefix(*login, "eks:") {
		return actor
	}
	actor.Session = sessions[0]
	// A cluster may map the session into the user's name already, with - for @.
	if !strings.HasSuffix(*login, actor.Session) && !strings.HasSuffix(*login, strings.ReplaceAll(actor.Session, "@", "-")) {
		actor.Role, *login = *login, *login+":"+actor.Session
	}
	return actor
}

// locate returns where the log files an object, or false if it never does.
func locate(kind subjects.Kind, namespace, name string) (subjects.Object, bool) {
	// Reviews of tokens and rights store nothing.
	if kind.Group == "authentication.k8s.io" || kind.Group == "authorization.k8s.io" {
		return subjects.Object{}, false
	}
	namespace = cmp.Or(namespace, subjects.ClusterScope)
	switch kind {
	case subjects.Kind{Resource: "namespaces"}:
		namespace = name
	case subjects.Kind{Group: "events.k8s.io", Resource: "events"}:
		kind.Group = ""
	case subjects.Kind{Resource: "bindings"}:
		return subjects.Object{}, false
	}
	name = cmp.Or(name, subjects.Unnamed)
	return subjects.Object{Namespace: namespace, Kind: kind, Name: name}, namespace != "" && kind.Resource != ""
}

// effectOf returns what a verb does to the object itself, or false if nothing.
func effectOf(verb, subresource string) (record.Type, bool) {
	switch {
	case subresource == "proxy":
		return "", false
	case verb == "update", verb == "patch", verb == "create" && subresource == "binding":
		return record.Updated, true
	case verb == "delete", verb == "deletecollection", verb == "create" && subresource == "eviction":
		return record.Deleted, true
	}
	return record.Created, verb == "create" && subresource == ""
}

// body is the little that is read from a request or a response.
type body struct {
	Metadata metadata `json:"metadata"`
	Items    []struct {
		Metadata metadata `json:"metadata"`
	} `json:"items"`
	// DryRun is in DeleteOptions, which an Eviction wraps.
	DryRun        []string `json:"dryRun"`
	DeleteOptions struct {
		DryRun []string `json:"dryRun"`
	} `json:"deleteOptions"`
}

type metadata struct {
	Name              string    `json:"name"`
	UID               string    `json:"uid"`
	ResourceVersion   string    `json:"resourceVersion"`
	CreationTimestamp time.Time `json:"creationTimestamp"`
	DeletionTimestamp time.Time `json:"deletionTimestamp"`
	GraceSeconds      int64     `json:"deletionGracePeriodSeconds"`
}

// readBody takes what fits: a JSON patch is a list, and a custom resource may
// use these field names for anything. Like the API server, it minds their case.
func readBody(data []byte) body {
	var b body
	_ = kubejson.Unmarshal(data, &b)
	return b
}

func (b body) dryRun() bool { return len(b.DryRun)+len(b.DeleteOptions.DryRun) > 0 }

// doomedBefore reports whether someone had asked for the object's deletion before a moment.
func (m metadata) doomedBefore(moment time.Time) bool {
	asked := m.DeletionTimestamp.Add(-time.Duration(m.GraceSeconds) * time.Second)
	return !m.DeletionTimestamp.IsZero() && asked.Before(moment.Truncate(time.Second))
}
