package forward

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/decklog/decklog/internal/core/escape"
	"github.com/decklog/decklog/internal/core/textfile"
)

// maxBody stops a template that loops over a large manifest before memory runs out.
const maxBody = 64 << 20

//go:embed templates/*.tmpl
var templateFiles embed.FS

// Template turns events into the body of a request.
type Template struct {
	// ContentType is what its bodies are sent as, unless the user says otherwise.
	ContentType string
	// Scheme goes before the token in the Authorization header, if it is not Bearer.
	Scheme string
	// ShowsFields is set if it is meant for the changed fields, not only the manifest.
	ShowsFields bool

	// maxBatch, if set, is how many events fit one body.
	maxBatch int
	// copiesData is set if it never looks inside data, which then needs no decoding.
	copiesData bool
	parsed     *template.Template
}

var shipped = map[string]Template{
	"clickhouse":    {ContentType: "application/x-ndjson", copiesData: true},
	"elasticsearch": {ContentType: "application/x-ndjson", copiesData: true},
	"jsonl":         {ContentType: "application/x-ndjson", copiesData: true},
	"loki":          {ContentType: "application/json", copiesData: true},
	// Slack cuts a message off at 40,000 characters.
	"slack":  {ContentType: "application/json", ShowsFields: true, maxBatch: 5},
	"splunk": {ContentType: "application/json", Scheme: "Splunk", copiesData: true},
}

// ShippedTemplates lists the names that [LoadTemplate] knows.
func ShippedTemplates() []string { return slices.Sorted(maps.Keys(shipped)) }

// LoadTemplate parses a shipped template, or else the file of that name.
func LoadTemplate(name string) (*Template, error) {
	short := strings.ToLower(strings.TrimSpace(name))
	if t, ok := shipped[short]; ok {
		text, err := templateFiles.ReadFile("templates/" + short + ".tmpl")
		if err != nil {
			return nil, err
		}
		return &t, t.parse(short, string(text))
	}
	text, err := textfile.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; give a file, or one of %s", err, strings.Join(ShippedTemplates(), ", "))
	}
	if err != nil {
		return nil, err
	}
	t := &Template{ContentType: "application/json"}
	return t, t.parse(name, text)
}

func (t *Template) parse(name, text string) (err error) {
	t.parsed, err = template.New(name).Funcs(template.FuncMap{
		"toJson": toJSON, "events": eventsIn, "slackText": slackText, "now": time.Now,
		"toTime":     func(text string) (time.Time, error) { return time.Parse(time.RFC3339Nano, text) },
		"trimPrefix": func(prefix, text string) string { return strings.TrimPrefix(text, prefix) },
		"splitList":  func(separator, text string) []string { return strings.Split(text, separator) },
	}).Parse(text)
	if err != nil {
		return err
	}
	if t.parsed.Tree == nil || strings.TrimSpace(t.parsed.Root.String()) == "" {
		return errors.New("it is empty, so nothing would ever be sent")
	}
	return t.checkCalls()
}

var callForm = regexp.MustCompile(`\{\{template ("(?:[^"\\]|\\.)*")`)

// checkCalls finds a call of a template that is not defined, which Go reports only when it is reached.
func (t *Template) checkCalls() error {
	for _, part := range t.parsed.Templates() {
		for _, call := range callForm.FindAllStringSubmatch(part.Root.String(), -1) {
			if t.parsed.Lookup(strings.Trim(call[1], `"`)) == nil {
				return fmt.Errorf("it calls the template %s, which it does not define", call[1])
			}
		}
	}
	return nil
}

// event is a CloudEvent as a template sees it. Its data is an arbitrary manifest.
type event = map[string]any

// render executes the template on a list of events, or on the only one.
func (t *Template) render(events []event, asList bool, sizeHint int) ([]byte, error) {
	var input any = events
	if !asList {
		input = events[0]
	}
	var body boundedBuffer
	body.buffer.Grow(sizeHint)
	err := t.parsed.Execute(&body, input)
	if err != nil && strings.Contains(err.Error(), "can't evaluate field") {
		err = fmt.Errorf("%w; the input is one event, or a list with --batch, and {{range events .}} takes both", err)
	}
	return body.buffer.Bytes(), err
}

// decode keeps whole numbers whole, so that they print as they were written and compare with eq.
func (t *Template) decode(text []byte, e *event) error {
	// Data comes last, and a quote inside an attribute is escaped.
	attributes, data, found := bytes.Cut(text, []byte(`,"data":`))
	if !t.copiesData || !found {
		return kubejson.Unmarshal(text, e)
	}
	if err := kubejson.Unmarshal(append(slices.Clip(attributes), '}'), e); err != nil {
		return err
	}
	(*e)["data"] = json.RawMessage(data[:len(data)-1])
	return nil
}

type boundedBuffer struct{ buffer bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.buffer.Len()+len(data) > maxBody {
		return 0, fmt.Errorf("the template's output is larger than %d MiB", maxBody>>20)
	}
	return b.buffer.Write(data)
}

// eventsIn lets one template serve with and without --batch.
func eventsIn(input any) ([]event, error) {
	switch input := input.(type) {
	case []event:
		return input, nil
	case event:
		return []event{input}, nil
	}
	return nil, errors.New("it takes the template's input, as in {{range events .}}")
}

func toJSON(value any) (string, error) {
	// Data that was not decoded is checked and compact already.
	switch value := value.(type) {
	case json.RawMessage:
		return string(value), nil
	case event:
		if data, raw := value["data"].(json.RawMessage); raw {
			attributes := maps.Clone(value)
			delete(attributes, "data")
			text, err := toJSON(attributes)
			return strings.TrimSuffix(text, "}") + `,"data":` + string(data) + "}", err
		}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return string(escape.JSON(bytes.TrimSpace(out.Bytes()))), err
}

// slackLength is how many characters of a value a message shows.
const slackLength = 200

var (
	slackMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// Slack ignores a bare @channel here, but services that copy its API do not.
	broadcast = regexp.MustCompile(`(?i)@(channel|here|everyone|all|group)\b`)
)

// slackText spells any value for use inside a JSON string: short, on one line, and with no markup or mention.
func slackText(value any) (text string, err error) {
	text, isText := value.(string)
	if value == nil {
		text = "(none)"
	} else if !isText || text == "" || strings.ContainsFunc(text, escape.IsControl) {
		if text, err = toJSON(value); err != nil {
			return "", err
		}
	}
	// The middle goes, since an image's tag and a path's last field are at the end.
	if runes := []rune(text); len(runes) > slackLength {
		text = string(runes[:slackLength/2]) + "…" + string(runes[len(runes)-slackLength/2:])
	}
	quoted, err := toJSON(broadcast.ReplaceAllString(slackMarkup.Replace(text), "@\u2060$1"))
	return strings.TrimSuffix(strings.TrimPrefix(quoted, `"`), `"`), err
}
