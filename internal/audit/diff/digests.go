package diff

import "regexp"

// digestForm is what the collector writes in place of a value. It captures its key's id.
const digestForm = `"(?:redacted:|hmac-sha256:([0-9a-f]+):[0-9a-f]+)"`

var digest, anyDigest = regexp.MustCompile(`^` + digestForm + `$`), regexp.MustCompile(digestForm)

func digestKey(value []byte) (id string, redacted bool) {
	if match := digest.FindSubmatch(value); match != nil {
		return string(match[1]), true
	}
	return "", false
}

// HasRedacted reports whether a JSON value is, or holds, a digest that stands for the real one.
func HasRedacted(value []byte) bool { return anyDigest.Match(value) }
