package record

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/decklog/decklog/subjects"
)

const (
	typeFamily   = "io.decklog."
	typePrefix   = typeFamily + "v1."
	headerPrefix = "ce-"
	// maxNameInHeader keeps headers, after encoding, inside JetStream's 64 KiB.
	maxNameInHeader = 8 << 10
)

var (
	// ErrForeign marks a message that decklog did not write. Readers skip and report it.
	ErrForeign = errors.New("not a decklog record")
	// ErrNewerFormat marks a record or stream that a later release wrote.
	ErrNewerFormat = errors.New("written in a newer format: upgrade decklog to read it")
)

// Attributes yields the record's CloudEvents attributes that are set, by their
// bare names and with nothing encoded.
func (r *Record) Attributes() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		r.headers(func(header, value string) bool { return yield(header[len(headerPrefix):], value) })
	}
}

// Header returns the record's NATS headers.
func (r *Record) Header() map[string][]string {
	const usual = 16
	header := make(map[string][]string, usual)
	values := make([]string, 0, usual)
	for name, value := range r.headers {
		values = append(values, percentEncode(value))
		header[name] = values[len(values)-1 : len(values) : len(values)]
	}
	return header
}

func (r *Record) headers(yield func(name, value string) bool) {
	contentType := "application/json"
	if r.Type == Blob {
		contentType = "application/octet-stream"
	}
	var position, previous, inferred, manifestRef string
	if r.Position != (Position{}) {
		position = r.Position.String()
	}
	if r.Previous != 0 {
		previous = strconv.FormatUint(r.Previous, 10)
	}
	if r.Inferred {
		inferred = "true"
	}
	if r.ManifestRef != nil {
		manifestRef = r.ManifestRef.String()
	}
	for _, h := range [...][2]string{
		{"ce-specversion", "1.0"},
		{"ce-type", typePrefix + string(r.Type)},
		{"ce-id", r.ID},
		{"ce-source", "/decklog/" + string(r.Address.Log)},
		{"ce-subject", r.eventSubject()},
		{"ce-time", r.Time.UTC().Format(time.RFC3339Nano)},
		{"ce-datacontenttype", contentType},
		{"ce-apiversion", r.APIVersion},
		{"ce-kind", r.Kind},
		{"ce-uid", r.UID},
		{"ce-resourceversion", r.ResourceVersion},
		{"ce-manager", r.Manager},
		{"ce-position", position},
		{"ce-previous", previous},
		{"ce-inferred", inferred},
		{"ce-manifestref", manifestRef},
		{"ce-omitted", r.Omitted},
	} {
		if h[1] != "" && !yield(h[0], h[1]) {
			return
		}
	}
}

// eventSubject is "<namespace>/<kind>/<name>" for an object, the kind for a
// gap, and otherwise the tokens that follow the cluster in the NATS subject.
func (r *Record) eventSubject() string {
	object := r.Address.Object
	switch r.Address.Section {
	case subjects.Manifests, subjects.Actors:
		if len(object.Name) > maxNameInHeader {
			object.Name = ""
		}
		return object.String()
	case subjects.Gaps:
		return object.Kind.String()
	}
	return r.Subject[strings.Index(r.Subject, "._")+1:]
}

// Decode reads a message of the log. It keeps data without copying it. The
// error wraps [ErrForeign] or [ErrNewerFormat].
func Decode(subject string, sequence uint64, header map[string][]string, data []byte) (Record, error) {
	r := Record{Subject: subject, Sequence: sequence, Data: data}
	if err := r.decode(header); err != nil {
		if !errors.Is(err, ErrNewerFormat) {
			err = fmt.Errorf("%w: %w", ErrForeign, err)
		}
		return Record{}, fmt.Errorf("message %d: %w", sequence, err)
	}
	return r, nil
}

func (r *Record) decode(header map[string][]string) (err error) {
	get := func(name string) string {
		if values := header[name]; len(values) > 0 {
			return percentDecode(values[0])
		}
		return ""
	}
	fullType := get("ce-type")
	shortType, current := strings.CutPrefix(fullType, typePrefix)
	if !current && strings.HasPrefix(fullType, typeFamily+"v") {
		return fmt.Errorf("type %q was %w", fullType, ErrNewerFormat)
	}
	if r.Type, r.ID = Type(shortType), get("ce-id"); !current || r.ID == "" {
		return errors.New("it lacks decklog's ce-type and ce-id headers")
	}
	if r.Address, err = subjects.Parse(r.Subject); err != nil {
		return err
	}
	if r.Time, err = time.Parse(time.RFC3339Nano, get("ce-time")); err != nil {
		return fmt.Errorf("ce-time: %w", err)
	}
	r.APIVersion, r.Kind, r.UID = get("ce-apiversion"), get("ce-kind"), get("ce-uid")
	r.ResourceVersion, r.Manager, r.Omitted = get("ce-resourceversion"), get("ce-manager"), get("ce-omitted")
	r.Inferred = get("ce-inferred") == "true"
	if object := &r.Address.Object; object.Name == "" && object.Namespace != "" && object.Kind.Resource != "" {
		object.Name = strings.TrimPrefix(get("ce-subject"), object.String())
	}
	if text := get("ce-position"); text != "" {
		if r.Position, err = parsePosition(text); err != nil {
			return fmt.Errorf("ce-position: %w", err)
		}
	}
	if text := get("ce-previous"); text != "" {
		if r.Previous, err = strconv.ParseUint(text, 10, 64); err != nil {
			return fmt.Errorf("ce-previous: %w", err)
		}
	}
	if text := get("ce-manifestref"); text != "" {
		if r.ManifestRef, err = parseManifestRef(text); err != nil {
			return fmt.Errorf("ce-manifestref: %w", err)
		}
	}
	return nil
}

// percentEncode follows the CloudEvents NATS binding: space, double quote,
// percent and all but printable ASCII are encoded.
func percentEncode(value string) string {
	unsafe := func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '%' }
	if !strings.ContainsFunc(value, unsafe) {
		return value
	}
	var encoded []byte
	for _, c := range []byte(value) {
		if unsafe(rune(c)) {
			encoded = fmt.Appendf(encoded, "%%%02X", c)
		} else {
			encoded = append(encoded, c)
		}
	}
	return string(encoded)
}

func percentDecode(value string) string {
	if strings.IndexByte(value, '%') >= 0 {
		if decoded, err := url.PathUnescape(value); err == nil {
			return decoded
		}
	}
	return value
}

// Position orders the records of one object.
type Position struct {
	// Epoch rises when etcd is restored, because versions then run backwards.
	Epoch uint64
	// Version is a resourceVersion of the object's kind.
	Version string
	// Rank orders records that share a version.
	Rank uint64
}

// String returns "<epoch>/<version>/<rank>", the form of the ce-position header.
func (p Position) String() string {
	return strconv.FormatUint(p.Epoch, 10) + "/" + p.Version + "/" + strconv.FormatUint(p.Rank, 10)
}

func parsePosition(text string) (Position, error) {
	first, last := strings.Index(text, "/"), strings.LastIndex(text, "/")
	if first == last {
		return Position{}, fmt.Errorf("%q is not epoch/version/rank", text)
	}
	epoch, epochErr := strconv.ParseUint(text[:first], 10, 64)
	rank, rankErr := strconv.ParseUint(text[last+1:], 10, 64)
	return Position{Epoch: epoch, Version: text[first+1 : last], Rank: rank}, cmp.Or(epochErr, rankErr)
}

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
