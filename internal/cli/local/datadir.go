// Package local holds what `decklog run` keeps on the user's machine: its data
// folder, its embedded NATS server, and the notice by which other commands find it.
package local

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gofrs/flock"

	"github.com/decklog/decklog/internal/core/keys"
)

// Home is the folder of one user's data folders and notices.
type Home string

// UserHome returns $XDG_DATA_HOME/decklog, by default ~/.local/share/decklog.
// It is not a cache folder, because those get cleaned and a log cannot be rebuilt.
func UserHome() (Home, error) {
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return Home(filepath.Join(base, "decklog")), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return Home(filepath.Join(home, ".local", "share", "decklog")), nil
}

var unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// DataDir returns the default data folder of a kube context, whose name may be
// any text. The hash keeps apart names that differ only in case or in what was replaced.
func (h Home) DataDir(kubeContext string) string {
	const longest = 80
	name := unsafeInFileName.ReplaceAllString(cmp.Or(kubeContext, "in-cluster"), "_")
	return filepath.Join(string(h), "contexts", name[:min(len(name), longest)]+"-"+shortHash(kubeContext))
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:6])
}

// Dir is a data folder that this process holds alone.
type Dir struct {
	// Path is absolute.
	Path string
	lock *flock.Flock
}

// OpenDir creates a data folder if it is missing, and locks it. The lock ends
// with the process, so a crash leaves nothing to clean up.
func OpenDir(path string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	dir := &Dir{Path: path, lock: flock.New(filepath.Join(path, "decklog.lock"))}
	var locked bool
	if err == nil {
		locked, err = dir.lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("data folder %s cannot be used: %w; give --data-dir a folder that you may write to", path, err)
	}
	if !locked {
		return nil, fmt.Errorf("data folder %s is in use by another `decklog run`: stop that one, or give this one another --data-dir", path)
	}
	return dir, nil
}

// Close gives up the folder.
func (d *Dir) Close() error { return d.lock.Unlock() }

// KeyFile returns the path of the folder's key, which it makes on first use.
func (d *Dir) KeyFile() (string, error) {
	path := filepath.Join(d.Path, "decklog.key")
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	if _, err := os.Lstat(path + ".pub"); err == nil {
		return "", fmt.Errorf("the key %[1]s is gone, but %[1]s.pub is still there: put the key back, or start a new one by moving the .pub file away (keep it: old seals need it)", path)
	}
	return path, keys.Generate().Save(path)
}
