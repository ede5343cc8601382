// Package identity has the note with which a collector ties a log to its cluster.
package identity

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
)

// Cluster is what tells a cluster from others, as far as a collector's rights let it see.
type Cluster struct {
	// Namespaces maps names to uids. That of kube-system lasts as long as the cluster.
	Namespaces map[string]string `json:"namespaces"`
	// Authority is the SHA-256 of the API server's CA bundle.
	Authority string `json:"authority,omitempty"`
}

// Authority returns [Cluster.Authority] for a client's CA bundle, or else for the one in its file.
// It is empty for a cluster with a public certificate, which has neither.
func Authority(bundle []byte, file string) string {
	if len(bundle) == 0 {
		bundle, _ = os.ReadFile(file) // The client itself reports a file that cannot be read.
	}
	if len(bundle) == 0 {
		return ""
	}
	sum := sha256.Sum256(bundle)
	return hex.EncodeToString(sum[:])
}
