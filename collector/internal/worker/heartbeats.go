package worker

import (
	"hash/fnv"
	"regexp"

	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/subjects"
)

// contentHashes has the kinds whose objects are written every few seconds only to show that someone is alive.
var contentHashes = map[subjects.Kind]func(body []byte) uint64{
	{Group: "coordination.k8s.io", Resource: "leases"}: hashWithout("spec", "renewTime"),
	{Resource: "nodes"}: hashWithout("status", "lastHeartbeatTime"),
}

// hashWithout returns a fingerprint of all of a manifest but its version, and a time anywhere in one of its parts.
func hashWithout(part, timeField string) func(body []byte) uint64 {
	times := regexp.MustCompile(`,?"` + timeField + `":(?:"[^"]*"|null),?`)
	return func(body []byte) uint64 {
		hash := fnv.New64a()
		for key, value := range manifest.Members(body) {
			switch string(key) {
			case "apiVersion", "kind": // Lists and watches put these in different places.
			case part:
				hash.Write(times.ReplaceAll(value, nil))
			case "metadata":
				for key, value := range manifest.Members(value) {
					if string(key) != "resourceVersion" && string(key) != "managedFields" {
						hash.Write(key)
						hash.Write(value)
					}
				}
			default:
				hash.Write(key)
				hash.Write(value)
			}
		}
		return hash.Sum64()
	}
}
