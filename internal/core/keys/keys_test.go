package keys_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/core/keys"
)

func savedKey(t *testing.T) (*keys.Key, string) {
	t.Helper()
	key := keys.Generate()
	path := filepath.Join(t.TempDir(), "key")
	if err := key.Save(path); err != nil {
		t.Fatal(err)
	}
	return key, path
}

func TestSavedKeysLoadAndAreNeverOverwritten(t *testing.T) {
	key, path := savedKey(t)
	other, _ := savedKey(t)
	if err := other.Save(path); err == nil {
		t.Fatal("a second key replaced the first")
	}
	loaded, err := keys.Load(path)
	if err != nil || loaded.Digest([]byte("v"), "a") != key.Digest([]byte("v"), "a") {
		t.Fatalf("the loaded key differs: %v", err)
	}
	if public, err := keys.LoadPublic(path + ".pub"); err != nil || keys.ID(public[0]) != key.ID() {
		t.Fatalf("the public key differs: %v", err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("mode: %v, %v", info, err)
	}
	if _, err := keys.Load(path + ".pub"); err == nil || !strings.Contains(err.Error(), "keygen") {
		t.Errorf("a public key in place of a private one gave %v", err)
	}
}

func TestKeyFilesSurviveEditors(t *testing.T) {
	key, path := savedKey(t)
	mangled := "\ufeff  " + strings.ReplaceAll(string(key.PrivatePEM()), "\n", " \r\n  ")
	if err := os.WriteFile(path, []byte(mangled), 0o600); err != nil {
		t.Fatal(err)
	}
	if loaded, err := keys.Load(path); err != nil || loaded.ID() != key.ID() {
		t.Fatal(err)
	}
}

func TestDigestsAreBoundToTheirPlaceAndAreNotBase64(t *testing.T) {
	key, _ := savedKey(t)
	var none *keys.Key
	seen := map[string]bool{}
	for _, digest := range []string{
		key.Digest([]byte("v"), "a", "b"), key.Digest([]byte("v"), "ab", ""), key.Digest([]byte("w"), "a", "b"),
		key.Digest([]byte("\x01bv"), "a"), none.Digest([]byte("v")),
	} {
		if _, err := base64.StdEncoding.DecodeString(digest); err == nil || seen[digest] {
			t.Errorf("%s is valid base64 or repeats", digest)
		}
		seen[digest] = true
	}
}
