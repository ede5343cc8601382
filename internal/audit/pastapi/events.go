package pastapi

import (
	"encoding/json"

	"github.com/decklog/decklog/subjects"
)

// The API server serves each Event in two groups, and the log holds it once, in the core group. k9s asks for the other.
var (
	coreEvents  = subjects.Kind{Resource: "events"}
	groupEvents = subjects.Kind{Group: "events.k8s.io", Resource: "events"}
)

// asGroupEvent gives a core Event the field names of events.k8s.io/v1.
func asGroupEvent(core []byte) json.RawMessage {
	var event map[string]json.RawMessage
	if json.Unmarshal(core, &event) != nil || event == nil {
		return core
	}
	for from, to := range map[string]string{
		"involvedObject": "regarding", "message": "note", "reportingComponent": "reportingController", "source": "deprecatedSource",
		"firstTimestamp": "deprecatedFirstTimestamp", "lastTimestamp": "deprecatedLastTimestamp", "count": "deprecatedCount",
	} {
		if value, present := event[from]; present {
			event[to] = value
			delete(event, from)
		}
	}
	// Only the core group spells these out when they are empty.
	for _, field := range []string{"reportingController", "reportingInstance"} {
		if string(event[field]) == `""` {
			delete(event, field)
		}
	}
	event["apiVersion"] = json.RawMessage(`"events.k8s.io/v1"`)
	converted, _ := json.Marshal(event) // It has just been decoded.
	return converted
}

// groupEventFields returns the field selectors of events.k8s.io, which are read from the core Event.
func groupEventFields() map[string]fieldReader {
	readers := map[string]fieldReader{"reason": {}, "type": {}, "reportingController": {paths: []string{"reportingComponent"}}}
	for _, field := range []string{"kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"} {
		readers["regarding."+field] = fieldReader{paths: []string{"involvedObject." + field}}
	}
	return readers
}
