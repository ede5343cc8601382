package testenv

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
)

// Root returns the folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// FindTool returns the path of a program that `make tools` installs.
func FindTool(name string) (string, error) {
	home, _ := os.UserHomeDir()
	cache := cmp.Or(os.Getenv("DECKLOG_CACHE"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "decklog"))
	for _, candidate := range []string{filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name), filepath.Join(cache, "bin", name)} {
		if path, err := exec.LookPath(candidate); err == nil && filepath.IsAbs(candidate) {
			return path, nil
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is not installed: run `make tools`", name)
	}
	return path, nil
}

// Tool is [FindTool] for tests.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := FindTool(name)
	Must(t, err)
	return path
}

var (
	plainBinary = sync.OnceValues(func() (string, error) { return build("decklog", "CGO_ENABLED=0") })
	raceBinary  = sync.OnceValues(func() (string, error) { return build("decklog-race", "CGO_ENABLED=1", "-race") })
)

// Binary returns decklog built from this checkout, with the race detector if the test has it.
func Binary(t testing.TB) string {
	t.Helper()
	if !raceEnabled {
		return PlainBinary(t)
	}
	path, err := raceBinary()
	Must(t, err)
	return path
}

// PlainBinary returns decklog as a release builds it, without the race detector or cgo, for measuring memory or speed.
func PlainBinary(t testing.TB) string {
	t.Helper()
	path, err := plainBinary()
	Must(t, err)
	return path
}

// build holds a lock, so that test packages that run side by side link once.
func build(name, cgo string, flags ...string) (string, error) {
	dir := filepath.Join(Root(), ".build")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(filepath.Join(dir, name+".lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	linked := filepath.Join(dir, name+".linked")
	command := exec.Command("go", append(append([]string{"build", "-ldflags=-w", "-o", linked}, flags...), "./cmd/decklog")...)
	command.Dir = Root()
	command.Env = append(os.Environ(), cgo)
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build decklog: %w\n%s", err, output)
	}
	// Users run a copy, out of an image or an archive. The linker's own file stays in Linux's cache in pieces of
	// 2 MiB that are mapped whole, which would add about 10 MiB to each figure for peak memory.
	copied, path := filepath.Join(dir, name+".copied"), filepath.Join(dir, name)
	if output, err := exec.Command("cp", linked, copied).CombinedOutput(); err != nil {
		return "", fmt.Errorf("copy decklog: %w\n%s", err, output)
	}
	// A rename, since another package's tests may be running the file at path.
	return path, os.Rename(copied, path)
}
