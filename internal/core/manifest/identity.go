package manifest

import (
	"bytes"
	"encoding/json"
)

// Identity is what tells one version of one object from all others.
type Identity struct {
	Name            string `json:"name,omitempty"`
	Namespace       string `json:"namespace,omitempty"`
	UID             string `json:"uid,omitempty"`
	ResourceVersion string `json:"resourceVersion,omitempty"`
}

// Identify reads an object's identity, and as little else of it as it can.
func Identify(object []byte) (Identity, error) {
	var id Identity
	metadata := seek(object, []string{"metadata"})
	if metadata.at == malformed {
		return id, ErrMalformed
	}
	w := enter(object, metadata.at, '{')
	for missing := 4; missing > 0 && w.next(); {
		var field *string
		switch string(w.key()) {
		case "name":
			field = &id.Name
		case "namespace":
			field = &id.Namespace
		case "uid":
			field = &id.UID
		case "resourceVersion":
			field = &id.ResourceVersion
		}
		if value := w.take(); field != nil {
			*field = string(unquote(value))
			missing--
		}
	}
	return id, w.err()
}

// Stub returns a manifest that holds nothing but an identity.
func Stub(apiVersion, kind string, id Identity) []byte {
	// Strings always marshal.
	stub, _ := json.Marshal(struct {
		APIVersion string   `json:"apiVersion"`
		Kind       string   `json:"kind"`
		Metadata   Identity `json:"metadata"`
	}{apiVersion, kind, id})
	return stub
}

// SplitEvent returns the type and the object of a watch frame.
func SplitEvent(frame []byte) (eventType, object []byte, err error) {
	// The API server's own spelling needs no pass over the object.
	if rest, ok := bytes.CutPrefix(frame, []byte(`{"type":"`)); ok {
		eventType, rest, _ = bytes.Cut(rest, []byte(`"`))
		rest, opened := bytes.CutPrefix(rest, []byte(`,"object":`))
		if object, closed := bytes.CutSuffix(bytes.TrimSpace(rest), []byte("}")); opened && closed {
			return eventType, object, nil
		}
	}
	if eventType, object = unquote(Field(frame, "type")), Field(frame, "object"); eventType == nil || object == nil {
		return nil, nil, ErrMalformed
	}
	return eventType, object, nil
}
