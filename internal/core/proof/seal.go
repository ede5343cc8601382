// Package proof defines seals and their digests, which the sealer writes and
// verification checks. docs/evidence.md has the format.
package proof

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// MaxSealed is the most messages that one seal covers.
const MaxSealed = 10_000

// sealContext keeps a seal's signature from being valid for anything else.
const sealContext = "decklog seal v1\n"

// Seal vouches for a range of the log, and through Previous for all seals before it.
type Seal struct {
	Log subjects.Log `json:"cluster"`
	// Number counts the seals of a chain from 1.
	Number uint64 `json:"number"`
	// Previous is the Hash of the seal before, and zero in the first.
	Previous Digest    `json:"previous,omitzero"`
	Time     time.Time `json:"time"`

	// From and To are the first and last stream sequence of the range, and
	// Count is how many messages the sealer found there.
	From  uint64 `json:"from"`
	To    uint64 `json:"to"`
	Count uint64 `json:"count"`
	// Oldest and Newest are when the stream stored the first and last of them,
	// and MaxAge is the age at which it dropped messages. They tell expiry from removal.
	Oldest time.Time     `json:"oldest"`
	Newest time.Time     `json:"newest"`
	MaxAge time.Duration `json:"maxAge,omitempty"`

	// Parts holds a digest for each [Part] with messages in the range, under its tag.
	Parts map[string]Digest `json:"parts"`
	// Sum adds up the messages' checksums, and Last is that of the last one. They
	// prove nothing: when Parts differs, they hint at what was done to the range.
	Sum  uint32 `json:"sum"`
	Last uint32 `json:"last"`

	// Key is the public key that signed. Whether to trust it is for the reader to know.
	Key ed25519.PublicKey `json:"key"`
	// Rotated is the stream sequence of the latest seal that another key signed, or 0.
	Rotated uint64 `json:"rotated,omitempty"`

	// Hash identifies the seal. [OpenSeal] sets it.
	Hash Digest `json:"-"`
}

// Retention returns the retention that goes with MaxAge; see [record.StreamMetadata].
func (s Seal) Retention() time.Duration { return s.MaxAge - s.MaxAge/3 }

// signedSeal keeps the signed bytes as they are, so no canonical JSON is needed.
type signedSeal struct {
	Seal      json.RawMessage `json:"seal"`
	Signature []byte          `json:"signature"`
}

// Sign returns the seal as a record. sign makes an Ed25519 signature that s.Key verifies.
func (s Seal) Sign(sign func(message []byte) []byte) (record.Record, error) {
	statement, err := json.Marshal(s)
	if err != nil {
		return record.Record{}, fmt.Errorf("encode a seal: %w", err)
	}
	signature := sign(append([]byte(sealContext), statement...))
	return record.NewNote(s.Log.Seal(), record.SealNote, s.Time, signedSeal{Seal: statement, Signature: signature})
}

// OpenSeal reads the body of a [record.SealNote], and checks its signature against the key that it names.
func OpenSeal(body []byte) (Seal, error) {
	var signed signedSeal
	var seal Seal
	if json.Unmarshal(body, &signed) != nil || json.Unmarshal(signed.Seal, &seal) != nil {
		return Seal{}, errors.New("it is not in the form of a seal")
	}
	message := append([]byte(sealContext), signed.Seal...)
	if len(seal.Key) != ed25519.PublicKeySize || !ed25519.Verify(seal.Key, message, signed.Signature) {
		return Seal{}, errors.New("its signature does not match its content")
	}
	if seal.Number == 0 || seal.From == 0 || seal.To < seal.From || seal.Count > MaxSealed || seal.MaxAge < 0 {
		return Seal{}, errors.New("its range is impossible")
	}
	seal.Hash = sha256.Sum256(message)
	return seal, nil
}
