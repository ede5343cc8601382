// Package keys handles the one secret that collectors hold: an Ed25519 key
// that signs seals, and from which the key for Secret digests is derived.
package keys

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"

	"github.com/decklog/decklog/internal/core/textfile"
)

// Key is a collector's private key.
type Key struct {
	private   ed25519.PrivateKey
	digestKey []byte
	id        string
}

// Generate makes a new key.
func Generate() *Key {
	_, private, _ := ed25519.GenerateKey(nil) // The system's source of randomness never returns an error.
	return fromPrivate(private)
}

func fromPrivate(private ed25519.PrivateKey) *Key {
	// Deriving fails only for other hashes and sizes than these.
	digestKey, _ := hkdf.Key(sha256.New, private.Seed(), nil, "decklog digest v1", sha256.Size)
	key := &Key{private: private, digestKey: digestKey}
	key.id = ID(key.Public())
	return key
}

// ID returns the short name of a key: the first 8 bytes of the SHA-256 of its public half, in hex.
func ID(public ed25519.PublicKey) string {
	sum := sha256.Sum256(public)
	return hex.EncodeToString(sum[:8])
}

// ID returns the key's short name.
func (k *Key) ID() string { return k.id }

// Public returns the half that verifies seals.
func (k *Key) Public() ed25519.PublicKey { return ed25519.PublicKey(k.private[ed25519.SeedSize:]) }

// Sign returns the Ed25519 signature of message.
func (k *Key) Sign(message []byte) []byte { return ed25519.Sign(k.private, message) }

// Digest returns the text that stands in for a secret value. It is bound to
// where the value was found, so equal values in two places look unrelated. A nil
// key gives "redacted:". Neither form is valid base64.
func (k *Key) Digest(value []byte, place ...string) string {
	if k == nil {
		return "redacted:"
	}
	var prefix []byte
	prefix = binary.AppendUvarint(prefix, uint64(len(place)))
	for _, part := range place {
		prefix = append(binary.AppendUvarint(prefix, uint64(len(part))), part...)
	}
	mac := hmac.New(sha256.New, k.digestKey)
	mac.Write(prefix)
	mac.Write(value)
	return "hmac-sha256:" + k.id + ":" + hex.EncodeToString(mac.Sum(nil))
}

const (
	privateBlock = "PRIVATE KEY"
	publicBlock  = "PUBLIC KEY"
)

// PrivatePEM returns the key as PKCS #8 PEM.
func (k *Key) PrivatePEM() []byte {
	// Marshalling fails only for unknown key types.
	der, _ := x509.MarshalPKCS8PrivateKey(k.private)
	return pem.EncodeToMemory(&pem.Block{Type: privateBlock, Bytes: der})
}

// PublicPEM returns a public key as PKIX PEM.
func PublicPEM(public ed25519.PublicKey) []byte {
	der, _ := x509.MarshalPKIXPublicKey(public)
	return pem.EncodeToMemory(&pem.Block{Type: publicBlock, Bytes: der})
}

// Save writes the key to path, for its owner only, and its public half to path.pub. It overwrites nothing.
func (k *Key) Save(path string) error {
	if err := writeNew(path, k.PrivatePEM(), 0o600); err != nil {
		return err
	}
	if err := writeNew(path+".pub", PublicPEM(k.Public()), 0o644); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func writeNew(path string, content []byte, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists, and old seals may need it: choose another file name", path)
	}
	if err != nil {
		return fmt.Errorf("write the key: %w", err)
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(fmt.Errorf("write %s: %w", path, err), os.Remove(path))
	}
	return nil
}

// Load reads a private key file.
func Load(path string) (*Key, error) {
	found, err := readKeys[ed25519.PrivateKey](path, privateBlock, 1, x509.ParsePKCS8PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w; give the FILE that `decklog keygen -f FILE` wrote", path, err)
	}
	return fromPrivate(found[0]), nil
}

// LoadPublic reads a file of one or more public keys.
func LoadPublic(path string) ([]ed25519.PublicKey, error) {
	found, err := readKeys[ed25519.PublicKey](path, publicBlock, math.MaxInt, x509.ParsePKIXPublicKey)
	if err != nil {
		return nil, fmt.Errorf("public key file %s: %w; give the FILE.pub that `decklog keygen -f FILE` wrote", path, err)
	}
	return found, nil
}

// readKeys parses a file's PEM blocks of one type. It returns at least one key, and stops at limit.
func readKeys[K any](path, blockType string, limit int, parse func(der []byte) (any, error)) ([]K, error) {
	lines, err := textfile.Lines(path)
	if err != nil {
		return nil, err
	}
	var found []K
	tidy := []byte(strings.Join(lines, "\n"))
	for block, rest := pem.Decode(tidy); block != nil && len(found) < limit; block, rest = pem.Decode(rest) {
		if block.Type != blockType {
			continue
		}
		parsed, err := parse(block.Bytes)
		key, ok := parsed.(K)
		if err != nil || !ok {
			return nil, errors.New("it is not an Ed25519 key")
		}
		found = append(found, key)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("it holds no PEM block of type %s", blockType)
	}
	return found, nil
}
