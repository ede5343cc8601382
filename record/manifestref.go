package record

import (
	"fmt"
	"regexp"
	"strconv"
)

// ManifestRef locates a manifest that exceeds the NATS server's max_payload.
// Its pieces are [Blob] records, stored before the record that refers to them,
// on the subjects that subjects.Log.Blob gives for the object's namespace and ID.
type ManifestRef struct {
	ID     string
	Pieces int
	// Size and SHA256, in hex, describe the pieces joined in order.
	Size   int
	SHA256 string
}

// String returns the form of the ce-manifestref header.
func (m ManifestRef) String() string {
	return fmt.Sprintf("id=%s;pieces=%d;size=%d;sha256=%s", m.ID, m.Pieces, m.Size, m.SHA256)
}

var manifestRefForm = regexp.MustCompile(`^id=([0-9a-f]+);pieces=(\d{1,6});size=(\d{1,9});sha256=([0-9a-f]{64})$`)

func parseManifestRef(text string) (*ManifestRef, error) {
	parts := manifestRefForm.FindStringSubmatch(text)
	if parts == nil {
		return nil, fmt.Errorf("%q is not id=…;pieces=…;size=…;sha256=…", text)
	}
	// The pattern admits only digits that fit an int.
	pieces, _ := strconv.Atoi(parts[2])
	size, _ := strconv.Atoi(parts[3])
	return &ManifestRef{ID: parts[1], Pieces: pieces, Size: size, SHA256: parts[4]}, nil
}
