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
