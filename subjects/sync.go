package subjects

const syncRoot = "decklog.sync."

// Sync names the replicator's feed for one cluster. Its value is the cluster name; see [CheckCluster].
type Sync string

// Stream returns the name of the JetStream stream.
func (s Sync) Stream() string { return "DECKLOG_SYNC_" + string(s) }

// All returns the filter for the whole stream.
func (s Sync) All() string { return syncRoot + string(s) + ".>" }

// Identity returns the subject that ties the feed to one Kubernetes cluster.
func (s Sync) Identity() string { return syncRoot + string(s) + "." + string(Identities) }

// Object returns the subject that holds an object's latest state. The feed's four kinds differ by resource alone.
func (s Sync) Object(o Object) string {
	return syncRoot + string(s) + "." + Escape(o.Kind.Resource) + "." + Escape(o.Namespace) + "." + Escape(o.Name)
}

// Objects returns the filter for every object in the feed, and no bookkeeping.
func (s Sync) Objects() string { return syncRoot + string(s) + ".*.*.*" }

// Kind returns the filter for the objects of one kind.
func (s Sync) Kind(k Kind) string { return syncRoot + string(s) + "." + Escape(k.Resource) + ".*.*" }
