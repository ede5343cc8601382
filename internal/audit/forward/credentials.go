package forward

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http/httpguts"

	"github.com/decklog/decklog/internal/core/textfile"
)

// Credentials name the files that prove to a receiver who is calling. They are
// read for each request, so a rotated Secret needs no restart. No error quotes their content.
type Credentials struct {
	// HeaderFile has one "Name: value" a line.
	HeaderFile string
	// TokenFile has a bearer token.
	TokenFile string
	// Scheme goes before a token that names none, if it is not Bearer.
	Scheme string
	// SigningFile has Standard Webhooks secrets, one a line. Each adds a signature.
	SigningFile string
}

// apply adds the credentials for one message to header.
func (c Credentials) apply(header http.Header, id string, body []byte, now time.Time) error {
	for _, file := range []struct {
		flag, path string
		use        func(lines []string) error
	}{
		{"--header-file", c.HeaderFile, func(lines []string) error { return addHeaders(header, lines) }},
		{"--token-file", c.TokenFile, func(lines []string) error { return addToken(header, lines, c.Scheme) }},
		{"--signing-secret-file", c.SigningFile, func(lines []string) error { return sign(header, lines, id, body, now) }},
	} {
		if file.path == "" {
			continue
		}
		lines, err := readLines(file.path)
		if err == nil {
			err = file.use(lines)
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", file.flag, file.path, err)
		}
	}
	return nil
}

// AddHeader adds a header that is written "Name: value" or "Name=value".
func AddHeader(header http.Header, text string) error {
	at := strings.IndexAny(text, ":=")
	if at < 0 {
		return errors.New(`write it as "Name: value"`)
	}
	name, value := http.CanonicalHeaderKey(strings.TrimSpace(text[:at])), strings.TrimSpace(text[at+1:])
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return errors.New(`it has a character that HTTP does not allow; write it as "Name: value"`)
	}
	own := []string{"Content-Length", "Transfer-Encoding", "Webhook-Id", "Webhook-Timestamp", "Webhook-Signature"}
	if name == "Content-Type" {
		return errors.New("give the Content-Type with --content-type")
	}
	if slices.Contains(own, name) || strings.HasPrefix(name, "Ce-") {
		return fmt.Errorf("decklog sets %s itself; leave it out", name)
	}
	header.Add(name, value)
	return nil
}

func addHeaders(header http.Header, lines []string) error {
	for i, line := range lines {
		text, err := textfile.Header(line)
		if err == nil {
			err = AddHeader(header, text)
		}
		if err != nil {
			return fmt.Errorf("header %d: %w", i+1, err)
		}
	}
	return nil
}

// schemes are the words that may stand before a token.
var schemes = []string{"Bearer", "Splunk", "ApiKey", "Basic", "Token"}

func addToken(header http.Header, lines []string, scheme string) error {
	text, err := textfile.Secret(strings.Join(lines, " "))
	if err != nil {
		return err
	}
	words := strings.Fields(text)
	if i := slices.IndexFunc(schemes, func(s string) bool { return len(words) == 2 && strings.EqualFold(s, words[0]) }); i >= 0 {
		scheme, words = schemes[i], words[1:]
	}
	if len(words) != 1 || strings.ContainsFunc(words[0], func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("it must hold one token, of printable ASCII without spaces")
	}
	if header.Get("Authorization") != "" {
		return errors.New("an Authorization header is given too; keep one of them")
	}
	header.Set("Authorization", cmp.Or(scheme, "Bearer")+" "+words[0])
	return nil
}

func sign(header http.Header, secrets []string, id string, body []byte, now time.Time) error {
	signatures := make([]string, len(secrets))
	for i, secret := range secrets {
		secret, err := textfile.Secret(secret)
		if err != nil {
			return fmt.Errorf("secret %d: %w", i+1, err)
		}
		signer, err := webhooks.NewWebhook(secret)
		if err != nil {
			return fmt.Errorf("secret %d is not whsec_ followed by base64; make one with: echo whsec_$(openssl rand -base64 32)", i+1)
		}
		if signatures[i], err = signer.Sign(id, now, body); err != nil {
			return err
		}
	}
	header.Set(webhooks.HeaderWebhookID, id)
	header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(webhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return nil
}

// readLines returns at least one line that is no comment.
func readLines(path string) ([]string, error) {
	lines, err := textfile.Lines(path)
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "#") })
	if err == nil && len(lines) == 0 {
		return nil, errors.New("it is empty, but for any lines that start with #")
	}
	return lines, err
}
