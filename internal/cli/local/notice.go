package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

// Source names the cluster that a run records, or that a command asks about.
type Source struct {
	Context string `json:"context"`
	// APIServer tells apart contexts that have one name in different kubeconfigs.
	APIServer   string `json:"apiServer"`
	ClusterName string `json:"clusterName"`
}

// Notice says where a `decklog run` listens. It counts only while its process
// holds the lock file beside it, so one that a crash left behind misleads nobody.
type Notice struct {
	Source
	URL     string `json:"url"`
	DataDir string `json:"dataDir"`
}

const (
	noticeSuffix = ".json"
	lockSuffix   = ".lock"
)

func (h Home) noticeDir() string { return filepath.Join(string(h), "running") }

// Announce posts a notice until withdraw is called or the process ends. The caller holds notice.DataDir.
func (h Home) Announce(notice Notice) (withdraw func(), err error) {
	content, err := json.Marshal(notice)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(h.noticeDir(), 0o700); err != nil {
		return nil, err
	}
	base := filepath.Join(h.noticeDir(), shortHash(notice.DataDir))
	// Writing before locking means that a notice which counts is whole.
	if err := os.WriteFile(base+noticeSuffix, content, 0o600); err != nil {
		return nil, err
	}
	lock := flock.New(base + lockSuffix)
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	return func() {
		// A notice that stays behind stops counting with the lock.
		_ = errors.Join(os.Remove(base+noticeSuffix), lock.Unlock(), os.Remove(lock.Path()))
	}, nil
}

// Running returns the notices of this user's runs that are alive.
func (h Home) Running() []Notice {
	entries, _ := os.ReadDir(h.noticeDir())
	var notices []Notice
	for _, entry := range entries {
		base, isNotice := strings.CutSuffix(filepath.Join(h.noticeDir(), entry.Name()), noticeSuffix)
		if !isNotice || !isHeld(base+lockSuffix) {
			continue
		}
		var notice Notice
		if content, err := os.ReadFile(base + noticeSuffix); err == nil && json.Unmarshal(content, &notice) == nil {
			notices = append(notices, notice)
		}
	}
	return notices
}

func isHeld(path string) bool {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// Choose picks the run that a command means from at least one. A run of
// another context will do only if the user named no context. It never guesses
// between several, because an answer from the wrong cluster's log looks right.
func Choose(running []Notice, wanted Source, contextNamed bool) (Notice, error) {
	candidates := running
	for _, matches := range []func(Notice) bool{
		func(n Notice) bool { return n.Context == wanted.Context },
		func(n Notice) bool { return n.ClusterName == wanted.ClusterName },
		func(n Notice) bool { return n.APIServer == wanted.APIServer },
	} {
		if narrowed := slices.DeleteFunc(slices.Clone(candidates), func(n Notice) bool { return !matches(n) }); len(narrowed) > 0 {
			candidates = narrowed
		}
	}
	if contextNamed && candidates[0].Context != wanted.Context {
		return Notice{}, fmt.Errorf("no `decklog run` on this machine records context %q: start one, or choose from these with --context or --nats-url:%s", wanted.Context, list(running))
	}
	if len(candidates) > 1 {
		return Notice{}, fmt.Errorf("several `decklog run` are running on this machine: choose one with --context or --nats-url:%s", list(candidates))
	}
	return candidates[0], nil
}

func list(notices []Notice) string {
	var text strings.Builder
	for _, n := range notices {
		fmt.Fprintf(&text, "\n  %s  context %q, data in %q", n.URL, n.Context, n.DataDir)
	}
	return text.String()
}
