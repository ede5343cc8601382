package subjects

import (
	"cmp"
	"strconv"
	"strings"
)

const (
	logRoot  = "decklog.log."
	liveRoot = "decklog.live."
	// everyNamespace stands for a cluster-wide watch.
	everyNamespace = "_all"
)

// Section is a part of the log. Its value is the token that follows the cluster.
type Section string

// The sections of the log. Readers skip any that they do not know.
const (
	Manifests  Section = ""
	Gaps       Section = "_gap"
	Actors     Section = "_actor"
	Blobs      Section = "_blob"
	Cursors    Section = "_cursor"
	Kinds      Section = "_kind"
	Recordings Section = "_recording"
	Heartbeats Section = "_heartbeat"
	Identities Section = "_cluster"
	Seals      Section = "_seal"
	// Sources says where the names of users come from.
	Sources Section = "_source"
)

// Unnamed stands for the name in [Log.Actor] when a request does not say which
// objects of a kind it touched. Kubernetes allows no object this name.
const Unnamed = "%"

// Log names the audit log of one cluster. Its value is the cluster name; see [CheckCluster].
type Log string

// Stream returns the name of the JetStream stream.
func (l Log) Stream() string { return "DECKLOG_LOG_" + string(l) }

// All returns the filter for the whole stream.
func (l Log) All() string { return l.join(">") }

// Live returns the filter on which the stream republishes what it stores.
func (l Log) Live() string { return liveRoot + string(l) + ".>" }

// Object returns the subject of one object's records.
func (l Log) Object(o Object) string { return l.Filter(o) }

// Filter returns a filter for manifests. An empty namespace, kind or name matches any.
func (l Log) Filter(o Object) string { return l.join(objectTokens(o)) }

// Namespace returns the filter for every manifest in a namespace.
func (l Log) Namespace(namespace string) string { return l.join(Escape(namespace), ">") }

// Section returns the filter for all of one section.
func (l Log) Section(s Section) string {
	if s == Manifests {
		return l.Filter(Object{})
	}
	return l.join(string(s), ">")
}

// NamespaceSection returns the filter for one namespace's part of [Actors] or [Blobs].
func (l Log) NamespaceSection(s Section, namespace string) string {
	return l.join(string(s), Escape(namespace), ">")
}

// Gap returns the subject of a kind's gaps and delays.
func (l Log) Gap(k Kind) string { return l.join(string(Gaps), kindTokens(k)) }

// Actor returns the subject for who changed an object. Empty parts match any, as in [Log.Filter].
func (l Log) Actor(o Object) string { return l.join(string(Actors), objectTokens(o)) }

// Blob returns the subject of one piece, counted from 0, of an oversized manifest.
func (l Log) Blob(namespace, id string, piece int) string {
	return l.join(string(Blobs), Escape(namespace), Escape(id)+"-"+strconv.Itoa(piece))
}

// Cursor returns the subject of a watch's position. The namespace is empty for a cluster-wide watch.
func (l Log) Cursor(k Kind, namespace string) string { return l.watch(Cursors, k, namespace) }

// Coverage returns the subject that describes a kind and says whether it is
// recorded. The namespace is empty for a cluster-wide watch.
func (l Log) Coverage(k Kind, namespace string) string { return l.watch(Kinds, k, namespace) }

// Recording returns the subject on which collectors agree whether a namespace is recorded.
func (l Log) Recording(namespace string) string {
	return l.join(string(Recordings), Escape(namespace))
}

// Heartbeat returns the subject of the collectors' signs of life.
func (l Log) Heartbeat() string { return l.join(string(Heartbeats), "collector") }

// Identity returns the subject that ties the log to one Kubernetes cluster.
func (l Log) Identity() string { return l.join(string(Identities), "identity") }

// Seal returns the subject of the chain of seals.
func (l Log) Seal() string { return l.join(string(Seals), "chain") }

// Source returns the subject on which one source of names reports itself.
func (l Log) Source(name string) string { return l.join(string(Sources), Escape(name)) }

func (l Log) watch(s Section, k Kind, namespace string) string {
	return l.join(string(s), cmp.Or(Escape(namespace), everyNamespace), Escape(k.String()))
}

func (l Log) join(tokens ...string) string {
	return logRoot + string(l) + "." + strings.Join(tokens, ".")
}

func objectTokens(o Object) string {
	return tokenOrAny(o.Namespace) + "." + kindTokens(o.Kind) + "." + tokenOrAny(o.Name)
}

func kindTokens(k Kind) string {
	if k.Resource == "" {
		return "*.*"
	}
	return escapeGroup(k.Group) + "." + Escape(k.Resource)
}

func tokenOrAny(text string) string { return cmp.Or(Escape(text), "*") }
