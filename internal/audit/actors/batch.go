package actors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/decklog/decklog/record"
)

const maxBatch = 64 << 20

var errNotABatch = errors.New("not an audit.k8s.io/v1 EventList")

// serveAudit answers 200 only once the batch is stored. After a 503 the API server sends it again.
func (s *Service) serveAudit(w http.ResponseWriter, r *http.Request) error {
	claims, err := readBatch(r.Body)
	if err != nil {
		return describeJSON(err)
	}
	if err := s.take(r.Context(), record.FromAudit, claims); err != nil {
		w.Header().Set("Retry-After", "2")
		http.Error(w, "the batch is not stored: "+err.Error(), http.StatusServiceUnavailable)
	}
	return nil
}

// readBatch holds one event at a time, since each can carry megabytes of bodies.
func readBatch(in io.Reader) ([]claim, error) {
	decoder := json.NewDecoder(in)
	if opening, err := decoder.Token(); opening != json.Delim('{') {
		return nil, errors.Join(errNotABatch, err)
	}
	var claims []claim
	var kind string
	for decoder.More() {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "kind":
			err = decoder.Decode(&kind)
		case key == "items":
			claims, err = readItems(decoder)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return nil, err
		}
	}
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) || kind != "EventList" {
		return nil, errNotABatch
	}
	return claims, nil
}

func readItems(decoder *json.Decoder) ([]claim, error) {
	opening, err := decoder.Token()
	if err != nil || opening == nil {
		return nil, err
	}
	if opening != json.Delim('[') {
		return nil, errNotABatch
	}
	var claims []claim
	for decoder.More() {
		var event auditEvent
		if err := decoder.Decode(&event); err != nil {
			return nil, err
		}
		if err := event.check(); err != nil {
			return nil, err
		}
		claims = append(claims, event.claims(record.FromAudit)...)
	}
	_, err = decoder.Token()
	return claims, err
}

// describeJSON rewords the decoder's errors, which can quote their input.
func describeJSON(err error) error {
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return errors.New("not valid JSON")
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the field %q has the wrong type", mismatch.Field)
	}
	if _, ok := errors.AsType[*time.ParseError](err); ok {
		return errors.New("a timestamp is not in RFC 3339 form")
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON ends too early")
	}
	return err
}
