package index

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable/block"

	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/subjects"
)

// staleError says why a store cannot be used, and must be built again.
type staleError struct{ error }

func stalef(format string, args ...any) error { return staleError{fmt.Errorf(format, args...)} }

// position says what a store holds. It is written together with the messages that it speaks of.
type position struct {
	Layout int          `json:"layout"`
	Log    subjects.Log `json:"log"`
	// Sequence and Stored are those of the last message. They tell whether the log is still the one that was read.
	Sequence uint64    `json:"sequence"`
	Stored   time.Time `json:"stored"`
	// Floor is the sequence before which the store may lack messages, as they had expired.
	Floor uint64 `json:"floor"`
	// Holes is how many messages were missing from the middle of the log when it was read.
	Holes uint64 `json:"holes"`
	// These are the highest keys in [firstStored], [firstSeen] and [lastSeen].
	FirstStored uint64 `json:"firstStored"`
	FirstSeen   uint64 `json:"firstSeen"`
	LastSeen    uint64 `json:"lastSeen"`
}

// store is the Pebble database of one log.
type store struct {
	db *pebble.DB
	// prefix starts every subject of the log.
	prefix string
	// broken ends when Pebble fails in the background, with that failure as its cause.
	broken context.Context

	// position is that of the last commit, and committed fires after each.
	position  atomic.Pointer[position]
	committed wake.Signal

	// writing guards pending.
	writing sync.Mutex
	pending pending
}

// openStore opens or creates a store. The error is a [staleError] if the folder holds anything else.
func openStore(path string, log subjects.Log) (*store, error) {
	// It holds every manifest, so it is as private as the log.
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	broken, fail := context.WithCancelCause(context.Background())
	options := storeOptions(fail)
	options.ErrorIfNotExists = len(files) > 0
	db, err := pebble.Open(path, options)
	if err != nil && len(files) > 0 && !isOutOfResources(err) {
		return nil, stalef("its files are damaged, or are not those of this release: %w", err)
	}
	if err != nil {
		return nil, err
	}
	s := &store{db: db, prefix: indexapi.LogPrefix(log), broken: broken}
	if err := s.load(log); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *store) load(log subjects.Log) error {
	at := position{Layout: layout, Log: log}
	value, closer, err := s.db.Get([]byte(positionKey))
	if err == nil {
		at = position{}
		err = errors.Join(json.Unmarshal(value, &at), closer.Close())
	} else if v := (view{reader: s.db}); errors.Is(err, pebble.ErrNotFound) && !v.has(nil, nil) {
		err = v.err
	}
	switch {
	case err != nil:
		return stalef("it is damaged, or is not an index: %w", err)
	case at.Layout != layout:
		return stalef("it has layout %d, and this release uses %d", at.Layout, layout)
	case at.Log != log:
		return stalef("it is the index of cluster %q", at.Log)
	}
	s.position.Store(&at)
	s.pending = pending{position: at, batch: s.db.NewBatch(), births: map[string]uint64{}, groups: map[string]bool{}}
	return nil
}

func storeOptions(fail func(error)) *pebble.Options {
	options := &pebble.Options{
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// The log is the write-ahead log. After a crash the store is at an earlier position, and reads on from there.
		DisableWAL: true,
		// Memtables count against the cache.
		CacheSize: 56 << 20, MemTableSize: 16 << 20,
		// Each compaction out of level 0 rewrites the keys of bySubject in the next level, so that is kept small.
		LBaseMaxBytes: 8 << 20, L0CompactionThreshold: 8,
		// Pebble would block a write for as long as the disk is full. Writers hold back by themselves in [store.awaitFlow].
		MemTableStopWritesThreshold: 1000, L0StopWritesThreshold: 1000,
		MaxOpenFiles: 500,
		Logger:       failureLogger(fail),
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { fail(stalef("its file %s is damaged", info.Path)) },
			BackgroundError: func(err error) {
				if errors.Is(err, pebble.ErrCancelledCompaction) {
					return
				}
				fail(err)
				// Pebble tries again at once, until it is closed.
				time.Sleep(10 * time.Millisecond)
			},
		},
	}
	options.Levels[0].BlockSize = 64 << 10
	options.Levels[0].IndexBlockSize = 16 << 10
	compression := pebble.UniformDBCompressionSettings(block.BalancedCompression)
	compression.Levels[0] = block.FastestCompression
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return compression })
	return options
}

// failureLogger keeps Pebble from ending the process, which may be recording too.
type failureLogger func(error)

func (failureLogger) Infof(string, ...any)                   {}
func (failureLogger) Errorf(string, ...any)                  {}
func (fail failureLogger) Fatalf(format string, args ...any) { fail(fmt.Errorf(format, args...)) }

// awaitFlow waits while writing more would use more memory, or slow down reads.
func (s *store) awaitFlow(ctx context.Context) {
	const memtables, sublevels = 2, 12
	for {
		metrics := s.db.Metrics()
		congested := metrics.MemTable.Count > memtables && metrics.Flush.NumInProgress > 0 || metrics.Levels[0].Sublevels > sublevels
		if !congested || !wake.Sleep(ctx, 10*time.Millisecond, nil) {
			return
		}
	}
}

// close first saves what is only in memory, if the disk allows.
func (s *store) close() error {
	if flushed, err := s.db.AsyncFlush(); err == nil {
		select {
		case <-flushed:
		case <-s.broken.Done():
		}
	}
	return s.db.Close()
}

// isOutOfResources is true for failures that say nothing about the files.
func isOutOfResources(err error) bool {
	causes := []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EROFS}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}
