package index

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strings"
	"time"
)

// layout changes with the meaning of any key or value below. A store with another is rebuilt.
const layout = 1

// The tables of the store, each under the first byte of its keys.
//
// A subject, less the log's prefix, is split before its last token into a group and a name.
// For a manifest, the group is the namespace and the kind. Both are kept with a space
// at the end, which no subject contains. Numbers are big-endian, so that keys sort by them.
const (
	// messages maps segment, group and sequence to a [stored] message. Every other table points here.
	//
	// Within a segment of the log, a group's messages are neighbours, so they compress well and are
	// read together. New keys follow all old ones, so compactions do not rewrite old messages.
	messages = "a"
	// byGroup maps group and sequence to an [entry], which for a manifest ends with the name.
	byGroup = "b"
	// groups has a key for each group.
	groups = "g"
	// living maps group and name to the sequence at which the present life of that name began.
	living = "l"
	// bySubject maps group, name and sequence to an [entry].
	bySubject = "o"
	// positionKey holds the [position].
	positionKey = "p"
	// firstStored and firstSeen map a second to a sequence before which nothing was stored, or seen, that late.
	firstStored = "q"
	firstSeen   = "r"
	// lastSeen maps a second to a sequence after which nothing was seen before the second of the next key.
	lastSeen = "s"
	// unreadable has group, name and sequence of the messages that are not records of this format.
	unreadable = "u"
	// ended maps group, length class and the sequence of a deletion to the sequence of birth, and the name.
	// A life in class c is shorter than 2^c, so those that span a moment are in one short range of each class.
	ended = "x"
)

// segmentBits makes a segment 32,768 messages long.
const segmentBits = 15

// split returns the group and the name of a subject that lacks the log's prefix.
func split(subject string) (group, name string) {
	at := strings.LastIndexByte(subject, '.') + 1
	return subject[:at] + " ", subject[at:] + " "
}

// join undoes [split].
func join(group, name string) string { return group[:len(group)-1] + name[:len(name)-1] }

func key(prefix string, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, len(prefix)+8), prefix...), number)
}

// numberOf returns the number at the end of a key or value.
func numberOf(data []byte) uint64 { return binary.BigEndian.Uint64(data[len(data)-8:]) }

// after returns the first key that follows all those with a prefix, which must end in ASCII.
func after(prefix string) []byte {
	end := []byte(prefix)
	end[len(end)-1]++
	return end
}

func segmentKey(sequence uint64) []byte { return key(messages, sequence>>segmentBits) }

func messageKey(group string, sequence uint64) []byte {
	out := binary.BigEndian.AppendUint64(append(make([]byte, 0, len(messages)+len(group)+16), messages...), sequence>>segmentBits)
	return binary.BigEndian.AppendUint64(append(out, group...), sequence)
}

// sameRun reports whether two keys differ only in the number at their end.
func sameRun(a, b []byte) bool { return bytes.Equal(a[:len(a)-8], b[:len(b)-8]) }

func groupOfMessage(key []byte) string { return string(key[len(messages)+8 : len(key)-8]) }

func lengthClass(birth, death uint64) byte { return byte(bits.Len64(death-birth)) + 1 }

func endedPrefix(group string, class byte) string { return ended + group + string(rune(class)) }

// second keeps times before 1970 in order.
func second(t time.Time) uint64 { return uint64(t.Unix()) + 1<<63 }

// effect is what a record does to its object's state.
type effect byte

const (
	sets effect = iota
	deletes
	stops
)

// entry is what it takes to choose a message and plan a page without unpacking it.
type entry struct {
	// headBytes counts all that a reply holds of the message but its body.
	headBytes, bodyBytes int
	// The rest is only kept of manifests.
	effect effect
	seen   time.Time
	// name shares the memory of the value that it was read from.
	name []byte
}

// append leaves the name to the caller.
func (e entry) append(out []byte, manifest bool) []byte {
	out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(e.headBytes)), uint64(e.bodyBytes))
	if !manifest {
		return out
	}
	out = binary.BigEndian.AppendUint64(append(out, byte(e.effect)), uint64(e.seen.Unix()))
	return binary.BigEndian.AppendUint32(out, uint32(e.seen.Nanosecond()))
}

func decodeEntry(value []byte) entry {
	head, n := binary.Uvarint(value)
	body, m := binary.Uvarint(value[n:])
	e := entry{headBytes: int(head), bodyBytes: int(body)}
	if rest := value[n+m:]; len(rest) > 0 {
		e.effect = effect(rest[0])
		e.seen = time.Unix(int64(binary.BigEndian.Uint64(rest[1:])), int64(binary.BigEndian.Uint32(rest[9:])))
		e.name = rest[13:]
	}
	return e
}

// stored is a message in the store.
type stored struct {
	// endedClass is the length class of the life that the message ended, or 0.
	endedClass byte
	name       string
	head, body []byte
}

func (s stored) append(out []byte) []byte {
	out = binary.AppendUvarint(append(append(out, s.name...), s.endedClass), uint64(len(s.head)))
	return append(append(out, s.head...), s.body...)
}

func decodeStored(value []byte) stored {
	end := bytes.IndexByte(value, ' ') + 1
	length, n := binary.Uvarint(value[end+1:])
	rest := value[end+1+n:]
	return stored{name: string(value[:end]), endedClass: value[end], head: rest[:length], body: rest[length:]}
}
