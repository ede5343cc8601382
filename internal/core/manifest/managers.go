package manifest

import (
	"bytes"
	"time"
)

// LastWrite is what an object's managedFields say about the latest write that set a field.
type LastWrite struct {
	// Manager is empty if it cannot be told. Times there are whole seconds, so a tie between
	// managers shows none. Nor does a list with an undated entry, as the scale subresource leaves.
	Manager string
	// Time is zero if no entry has one.
	Time time.Time
	// Size is the length of all entries. It falls when a field is removed.
	Size int
}

func readLastWrite(managedFields []byte) LastWrite {
	var manager, latest []byte
	undated := false
	for entries := enter(managedFields, 0, '['); entries.next(); {
		var name, at []byte
		entry := enter(managedFields, entries.at, '{')
		for entry.next() {
			switch key, value := entry.key(), entry.take(); string(key) {
			case "manager":
				name = unquote(value)
			case "time":
				at = unquote(value)
			}
		}
		entries.at, undated = entry.at, undated || len(at) == 0
		if order := bytes.Compare(at, latest); order > 0 {
			manager, latest = name, at
		} else if order == 0 && !bytes.Equal(name, manager) {
			manager = nil
		}
	}
	last := LastWrite{Size: len(managedFields)}
	if !undated {
		last.Manager = string(manager)
	}
	if len(latest) > 0 {
		last.Time, _ = time.Parse(time.RFC3339, string(latest))
	}
	return last
}
