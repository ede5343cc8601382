package proof

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// Digest is a SHA-256 sum. Its text form is hex.
type Digest [sha256.Size]byte

// String returns the digest in hex.
func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(d)) {
		return fmt.Errorf("a SHA-256 digest has %d hex digits, not %d", hex.EncodedLen(len(d)), len(text))
	}
	_, err := hex.Decode(d[:], text)
	return err
}

// Leaf is what a seal takes in of one message. It tells enough to decide
// whether an export must hold the message, so it can stand in for one that is left out.
type Leaf struct {
	Sequence uint64
	Subject  string
	// Type and Time are the ce-type and ce-time headers as they are stored.
	Type, Time string
	// Content covers the subject, the headers and the body.
	Content Digest
}

// NewLeaf digests a message, whether or not decklog wrote it. Headers that
// start with "Nats-" are left out, since servers add and remove them.
func NewLeaf(subject string, sequence uint64, header map[string][]string, data []byte) Leaf {
	names := slices.AppendSeq(make([]string, 0, len(header)), maps.Keys(header))
	slices.Sort(names)
	fields := appendField(make([]byte, 0, 1024), subject)
	for _, name := range names {
		if !strings.HasPrefix(name, "Nats-") {
			for _, value := range header[name] {
				fields = appendField(appendField(fields, name), value)
			}
		}
	}
	content := sha256.New()
	content.Write(binary.BigEndian.AppendUint64(nil, uint64(len(fields))))
	content.Write(fields)
	content.Write(data)
	leaf := Leaf{Sequence: sequence, Subject: subject, Content: Digest(content.Sum(nil))}
	if values := header["ce-type"]; len(values) > 0 {
		leaf.Type = values[0]
	}
	if values := header["ce-time"]; len(values) > 0 {
		leaf.Time = values[0]
	}
	return leaf
}

func appendField(to []byte, field string) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(field))), field...)
}

// Is reports whether the message has the type t.
func (l Leaf) Is(t record.Type) bool { return l.Type == "io.decklog.v1."+string(t) }

// Checksum is a short form of Content; see [Seal.Sum].
func (l Leaf) Checksum() uint32 { return binary.BigEndian.Uint32(l.Content[:]) }

// Part names a set of messages that a seal digests apart from the others: a
// namespace's token, [SharedPart] or [PrivatePart].
type Part string

const (
	// SharedPart holds what names no namespace and goes into every export: gaps, coverage and heartbeats.
	SharedPart Part = "_shared"
	// PrivatePart holds the rest of the bookkeeping, which may name any namespace.
	PrivatePart Part = "_private"
)

// NamespacePart returns the part that holds a namespace's manifests, actors, blobs and notes.
func NamespacePart(namespace string) Part { return Part(subjects.Escape(namespace)) }

// Place returns the section of the log that the message is in, and its part.
// Stored seals depend on the answer, so it is fixed for every subject in this format.
func (l Leaf) Place() (subjects.Section, Part) {
	tokens := strings.SplitN(l.Subject, ".", 6)
	if len(tokens) < 5 {
		return "_", PrivatePart
	}
	if !strings.HasPrefix(tokens[3], "_") {
		return subjects.Manifests, Part(tokens[3])
	}
	section, scope := subjects.Section(tokens[3]), tokens[4]
	switch section {
	case subjects.Gaps, subjects.Heartbeats, subjects.Sources:
		return section, SharedPart
	case subjects.Actors, subjects.Blobs, subjects.Recordings, subjects.Kinds:
		if !strings.HasPrefix(scope, "_") {
			return section, Part(scope)
		}
		if section == subjects.Kinds {
			return section, SharedPart
		}
	}
	return section, PrivatePart
}

// Tag returns the part's key in [Seal.Parts]. It is a hash because seals go
// into every export, which should not list the other namespaces.
func (p Part) Tag() string {
	sum := sha256.Sum256([]byte(p))
	return hex.EncodeToString(sum[:12])
}

// Tally digests a range of the log. Its zero value is ready for use.
type Tally struct {
	// Count, Sum and Last are as in a [Seal].
	Count     uint64
	Sum, Last uint32

	parts   map[Part]hash.Hash
	scratch []byte
}

// Add takes in the next message.
func (t *Tally) Add(leaf Leaf) {
	_, part := leaf.Place()
	digest := t.parts[part]
	if digest == nil {
		if t.parts == nil {
			t.parts = map[Part]hash.Hash{}
		}
		digest = sha256.New()
		t.parts[Part(strings.Clone(string(part)))] = digest
	}
	fields := binary.BigEndian.AppendUint64(t.scratch[:0], leaf.Sequence)
	fields = appendField(appendField(appendField(fields, leaf.Subject), leaf.Type), leaf.Time)
	t.scratch = append(fields, leaf.Content[:]...)
	digest.Write(t.scratch)
	t.Count++
	t.Last = leaf.Checksum()
	t.Sum += t.Last
}

// PartCount returns the number of parts that have a message.
func (t *Tally) PartCount() int { return len(t.parts) }

// Parts returns the digests so far, as [Seal.Parts] holds them.
func (t *Tally) Parts() map[string]Digest {
	digests := make(map[string]Digest, len(t.parts))
	for part, digest := range t.parts {
		digests[part.Tag()] = Digest(digest.Sum(nil))
	}
	return digests
}
