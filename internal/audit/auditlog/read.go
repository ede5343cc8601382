// Package auditlog reads Kubernetes audit logs in the forms that API servers, GKE, AKS
// and EKS give them, one entry at a time. docs/actors.md lists the forms.
//
// No error quotes its input, which can hold Secret values.
package auditlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"
)

const (
	// maxValue bounds one entry.
	maxValue = 64 << 20
	// maxGzip allows for Firehose, which compresses what CloudWatch has already compressed.
	maxGzip    = 2
	bufferSize = 64 << 10
)

// Entry is one entry of a log. With neither an Event nor a Fault, it is from another of the cloud's logs.
type Entry struct {
	At    Place
	Event *Event
	// Cluster is the cloud's name for the event's cluster, if the entry has it. See [ClusterName].
	Cluster string
	// Fault says why the entry cannot be read.
	Fault error
}

// Place is where an entry starts. Entry counts from 1 within a list that is all on one line, and is otherwise 0.
type Place struct{ Line, Entry int }

func (p Place) String() string {
	if p.Entry > 0 {
		return fmt.Sprintf("line %d, entry %d", p.Line, p.Entry)
	}
	return fmt.Sprintf("line %d", p.Line)
}

type reader struct {
	visit func(Entry) error
	at    Place
	// stopped is the visitor's error.
	stopped error
}

func (r *reader) yield(entry Entry) {
	if entry.At = r.at; r.stopped == nil {
		r.stopped = r.visit(entry)
	}
}

func (r *reader) fail(fault error) { r.yield(Entry{Fault: DescribeJSON(fault)}) }

func (r *reader) other() { r.yield(Entry{}) }

var (
	yamlStart = regexp.MustCompile(`^\s*(#.*\s+)*(---\s|(insertId|protoPayload|kind|apiVersion|events):\s)`)
	csvHeader = regexp.MustCompile(`(?i)^([^{\n]*?([,;\t]))? *"?(log_s|AuditId|@?message|protoPayload\.\w+)\b"?([,;\t])?[^{\n]*\n`)
)

// Read visits the entries of a log, until visit returns an error.
func Read(in io.Reader, visit func(Entry) error) error {
	text, err := plainText(in)
	if err != nil {
		return err
	}
	r := &reader{visit: visit}
	start, _ := text.Peek(4 << 10) // The next read fails again.
	switch header := csvHeader.FindSubmatch(start); {
	case yamlStart.Match(start):
		err = r.readYAML(text)
	case header != nil && !bytes.HasPrefix(header[3], []byte("protoPayload")):
		err = r.readCSV(text, rune((string(header[2]) + string(header[4]) + ",")[0]))
	case header != nil:
		return errors.New("it is Logs Explorer's CSV, which lacks the objects' versions: download the logs as JSON")
	default:
		err = r.readJSON(text)
	}
	if err != nil && r.stopped == nil {
		return fmt.Errorf("cannot read it to the end: %w", err)
	}
	return r.stopped
}

// otherFiles names files by their first bytes.
var otherFiles = map[string]string{
	"Obj\x01":          "Avro, as Event Hubs Capture writes it: send the diagnostic setting to a storage account, or take the records' bodies out",
	"PAR1":             "Parquet, as Security Lake writes it: export the cluster's log group from CloudWatch",
	"PK\x03\x04":       "a zip file or a spreadsheet: unpack it, or save it as CSV",
	"\x28\xb5\x2f\xfd": "compressed with zstd: pipe it through `zstd -dc`",
	"\xfd7zXZ":         "compressed with xz: pipe it through `xz -dc`",
	"BZh":              "compressed with bzip2: pipe it through `bzip2 -dc`",
}

// plainText undoes gzip, and the byte order marks and UTF-16 of Windows shells.
func plainText(in io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReaderSize(in, bufferSize)
	for range maxGzip {
		if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
			break
		}
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, fmt.Errorf("its gzip header is damaged: %w", err)
		}
		buffered = bufio.NewReaderSize(unzipped, bufferSize)
	}
	start, _ := buffered.Peek(8)
	for magic, what := range otherFiles {
		if bytes.HasPrefix(start, []byte(magic)) {
			return nil, errors.New("it is " + what)
		}
	}
	return bufio.NewReaderSize(transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), bufferSize), nil
}

// readYAML reads documents, as `gcloud logging read` prints them by default.
func (r *reader) readYAML(in io.Reader) error {
	var document []byte
	finish := func() {
		switch value, err := yaml.YAMLToJSON(document); {
		case err != nil:
			r.fail(errors.New("not valid YAML"))
		case string(value) != "null":
			r.unwrap(value, wrapping{})
		}
		document = document[:0]
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxDocument)
	r.at.Line = 1
	for number := 1; r.stopped == nil && lines.Scan(); number++ {
		if string(bytes.TrimRight(lines.Bytes(), " \t")) == "---" {
			finish()
			r.at.Line = number + 1
		} else if document = append(append(document, lines.Bytes()...), '\n'); len(document) > maxDocument {
			return fmt.Errorf("the YAML document at %s is longer than %d MiB: get the log as JSON", r.at, maxDocument>>20)
		}
	}
	finish()
	return lines.Err()
}

// maxDocument is less than maxValue because parsing YAML takes many times its size.
const maxDocument = 4 << 20

// readCSV reads a query's result as the Azure portal and CloudWatch's console save it.
func (r *reader) readCSV(in io.Reader, separator rune) error {
	// A quote that is never closed would otherwise take in the rest of the file.
	limited := &io.LimitedReader{R: in, N: maxValue}
	rows := csv.NewReader(limited)
	rows.Comma, rows.TrimLeadingSpace = separator, separator != '\t'
	columns, err := rows.Read()
	for i, name := range columns {
		columns[i] = strings.TrimSuffix(strings.TrimSpace(name), " [UTC]")
	}
	for err == nil && r.stopped == nil {
		var cells []string
		limited.N = maxValue
		cells, err = rows.Read()
		fault, damaged := errors.AsType[*csv.ParseError](err)
		switch {
		case limited.N == 0:
			return errTooLong
		case len(cells) > 0 && strings.TrimSpace(strings.Join(cells, "")) == "":
			err = nil
		case damaged:
			r.at.Line, err = fault.StartLine, nil
			r.fail(fmt.Errorf("not a whole row of CSV: %w", fault.Err))
		case err == nil:
			r.at.Line, _ = rows.FieldPos(0)
			row, _ := json.Marshal(cells) // Strings always encode.
			r.unwrap(row, wrapping{columns: columns})
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
