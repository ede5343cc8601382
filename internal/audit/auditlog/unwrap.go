package auditlog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// wrapping is what the layers around a value have said about it.
type wrapping struct {
	cluster string
	columns []string
	depth   int
}

// object is a JSON object by its keys in lower case, since Azure's exports differ in that.
type object map[string]json.RawMessage

func parseObject(value []byte) (object, error) {
	var spelled object
	err := json.Unmarshal(value, &spelled)
	o := make(object, len(spelled))
	for key, field := range spelled {
		o[strings.ToLower(key)] = field
	}
	return o, err
}

// first returns the first of some fields that has a value.
func (o object) first(keys ...string) json.RawMessage {
	for _, key := range keys {
		if value := o[key]; len(value) > 0 && string(value) != "null" && string(value) != `""` {
			return value
		}
	}
	return nil
}

// text is first for a string. Anything else counts as empty.
func (o object) text(keys ...string) (text string) {
	_ = json.Unmarshal(o.first(keys...), &text)
	return text
}

// unwrap visits the entries of one whole JSON value.
func (r *reader) unwrap(value []byte, w wrapping) {
	var err error
	switch w.depth++; {
	case w.depth > maxNesting || len(value) == 0:
		err = errNotAnEvent
	case value[0] == '{':
		err = r.unwrapObject(value, w)
	case value[0] == '[':
		err = r.unwrapArray(value, w)
	case value[0] == '"':
		var text string
		if err = json.Unmarshal(value, &text); err == nil {
			err = r.unwrapText([]byte(text), w)
		}
	default:
		err = errNotAnEvent
	}
	if err != nil {
		r.fail(err)
	}
}

// unwrapText reads JSON that came as a string, which is where clouds cut long events off.
func (r *reader) unwrapText(text []byte, w wrapping) error {
	start := bytes.Index(text, []byte(`{`))
	if start < 0 || start > maxPrefix {
		return describeText(text)
	}
	var state scanState
	for rest := text[start:]; len(rest) > 0; {
		count, stop := state.scan(rest)
		if stop == atEnd {
			r.unwrap(bytes.TrimSpace(text[start:]), w)
			return nil
		}
		rest = rest[max(count, 1):]
	}
	return cutOff(text)
}

// unwrapArray reads a table's row, a row of `aws logs get-query-results`, or a plain list.
func (r *reader) unwrapArray(value []byte, w wrapping) error {
	var cells []json.RawMessage
	if err := json.Unmarshal(value, &cells); err != nil {
		return err
	}
	row := object{}
	for i, cell := range cells {
		var named struct {
			Field string
			Value json.RawMessage
		}
		switch {
		case len(cells) == len(w.columns):
			row[strings.ToLower(w.columns[i])] = cell
		case json.Unmarshal(cell, &named) == nil && named.Field != "":
			row[strings.ToLower(named.Field)] = named.Value
		default:
			r.unwrap(cell, w)
		}
	}
	if len(row) == 0 {
		return nil
	}
	return r.unwrapFields(row, w)
}

// columnsOf reads the start of a Log Analytics table, up to the bracket that opens its rows.
func columnsOf(start []byte) []string {
	var table struct{ Columns []struct{ Name string } }
	_ = json.Unmarshal(append(bytes.Clone(start), "]}"...), &table) // Other wrappers have none.
	var names []string
	for _, column := range table.Columns {
		names = append(names, column.Name)
	}
	return names
}

func (r *reader) unwrapObject(value []byte, w wrapping) error {
	if bytes.Contains(value, []byte(`"auditID"`)) {
		event := new(Event)
		err := json.Unmarshal(value, event)
		if err == nil && event.Check() == nil {
			r.yield(Entry{Event: event, Cluster: w.cluster})
			return nil
		}
		if event.AuditID != "" {
			return cmp.Or(err, errNotAnEvent)
		}
	}
	o, err := parseObject(value)
	if err != nil {
		return err
	}
	return r.unwrapFields(o, w)
}

// unwrapFields tells the wrappers apart by their fields.
func (r *reader) unwrapFields(o object, w wrapping) error {
	w.columns = nil
	if cluster := o.text("resourceid", "_resourceid", "@log"); cluster != "" {
		w.cluster = ClusterName(cluster)
	} else if group := o.text("loggroup", "loggroupname"); group != "" {
		w.cluster = ClusterName(o.text("owner") + ":" + group)
	}
	inner := o.first("logevents", "items", "events", "records", "log_s", "properties", "log", "@message", "message", "awslogs")
	switch {
	case isOtherLog(o):
		r.other()
	case o["protopayload"] != nil:
		return r.readGKE(o)
	case o["auditid"] != nil && o["requestreceivedtime"] != nil:
		return r.readAKSRow(o, w)
	case inner != nil:
		r.unwrap(inner, w)
	case o.text("data") != "":
		return r.unwrapBase64(o["data"], w)
	case o["protopayload_auditlog"] != nil:
		return errors.New("a row of a BigQuery sink, which is not read: use `gcloud logging read --format=json`, or a Cloud Storage sink")
	case o["class_uid"] != nil:
		return errors.New("an OCSF event from Security Lake, which is not read: export the cluster's log group from CloudWatch")
	case o["@timestamp"] != nil || o["@ptr"] != nil:
		return errors.New("a Logs Insights row without @message: add it to the query's fields")
	default:
		return errNotAnEvent
	}
	return nil
}

// isOtherLog recognises what the clouds mix in with audit events: the logs of the other parts of a control plane.
func isOtherLog(o object) bool {
	category, stream := o.text("category"), o.text("logstreamname", "logstream", "@logstream")
	switch {
	case o.text("messagetype") == "CONTROL_MESSAGE":
		return true
	case o["logname"] != nil:
		return o["timestamp"] != nil && o["protopayload"] == nil && o["protopayload_auditlog"] == nil
	case category != "":
		return !strings.HasPrefix(strings.ToLower(strings.TrimSpace(category)), "kube-audit")
	}
	return isOtherStream(stream)
}

// isOtherStream is true for the streams of an EKS log group that hold no audit events.
func isOtherStream(name string) bool {
	part, _, _ := strings.Cut(name, "-")
	return (part == "kube" || part == "authenticator" || part == "cloud") && !strings.Contains(name, "audit")
}

// unwrapBase64 reads a message of Pub/Sub, Kinesis or Lambda.
func (r *reader) unwrapBase64(field []byte, w wrapping) error {
	var data []byte
	if json.Unmarshal(field, &data) != nil {
		return errNotAnEvent
	}
	text, err := plainText(bytes.NewReader(data))
	if err != nil {
		return err
	}
	if data, err = io.ReadAll(io.LimitReader(text, maxValue+1)); err != nil {
		return errors.New("its gzip data is damaged")
	}
	if len(data) > maxValue {
		return errTooLong
	}
	return r.unwrapText(data, w)
}
