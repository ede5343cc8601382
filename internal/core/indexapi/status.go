package indexapi

import "github.com/decklog/decklog/subjects"

// StatusSubject is where every replica of a log's index answers with its [Status]. No filter of the log looks like it.
func StatusSubject(log subjects.Log) string { return Prefix(log) + "_status" }

// Status is how one replica is doing.
type Status struct {
	// Name is that of its host.
	Name string `json:"name"`
	// Stopped says why it is not following the log, if so.
	Stopped string `json:"stopped,omitempty"`
	// LagMessages is how many messages it lacks, and LagSeconds how much of the log's time they span.
	LagMessages uint64  `json:"lagMessages"`
	LagSeconds  float64 `json:"lagSeconds"`
	DiskBytes   uint64  `json:"diskBytes"`
}
