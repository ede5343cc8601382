// Package keys handles the one secret that collectors hold: an Ed25519 key
// that signs seals, and from which the key for Secret digests is derived.
package keys

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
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
