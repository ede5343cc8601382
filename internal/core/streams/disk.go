package streams

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrNotStoring means that a stream's leader answers questions but drops writes. That is all that
// nats-server shows its clients of a failed write to disk, and it goes on so until it is restarted.
var ErrNotStoring = errors.New("NATS answers but stores nothing, so its disk is full or failing: " +
	"free or grow the disk, then restart NATS; its log and /healthz have the exact error")

// checkServers names two causes, since to its clients a clustered server whose disk is full looks like one that is down.
const checkServers = "check that most of the NATS servers are up, and that their disks are not full"

// dropsWrites is asked after a write has gone unanswered for [RequestTimeout].
// It tells a server that cannot store from one that is slow, away or refusing.
func (s *Stream) dropsWrites(ctx context.Context) bool {
	config := s.CachedInfo().Config
	// A forbidden write gets no answer either.
	if last := lastDenial(s.reader.JetStream); last != nil {
		for _, subject := range config.Subjects {
			if strings.Contains(last.Error(), `"`+strings.TrimSuffix(subject, ">")) {
				return false
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	stream, err := s.reader.JetStream.Stream(ctx, config.Name)
	if err != nil {
		return false
	}
	info := stream.CachedInfo()
	return hasQuorum(info) && info.TimeStamp.Sub(info.State.LastTime) >= RequestTimeout
}

// hasQuorum reports whether the stream has had a leader, and most of its replicas, while the write was waiting.
func hasQuorum(info *jetstream.StreamInfo) bool {
	if info.Config.Replicas <= 1 {
		return true
	}
	cluster := info.Cluster
	if cluster == nil || cluster.Leader == "" || cluster.LeaderSince != nil && info.TimeStamp.Sub(*cluster.LeaderSince) < 2*RequestTimeout {
		return false
	}
	heard := 1
	for _, replica := range cluster.Replicas {
		if replica.Current && replica.Active < RequestTimeout/2 {
			heard++
		}
	}
	return heard > info.Config.Replicas/2
}
