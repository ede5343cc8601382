package forward

import (
	"net/http"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
)

func TestParseRetryAfter(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "NaN": 0, "7": 7 * time.Second, "0.5": time.Second / 2, "99999999999999999999": time.Hour,
		"Fri, 02 Jan 2026 03:05:05 GMT": time.Minute, "Fri, 02 Jan 2026 03:00:00 GMT": 0, "Sat, 02 Jan 2027 03:00:00 GMT": time.Hour,
	} {
		if got := parseRetryAfter(text, now); got != want {
			t.Errorf("%q: %s, want %s", text, got, want)
		}
	}
}

func TestTokenFilesAsPeopleSaveThem(t *testing.T) {
	for _, content := range []string{
		"abc", "abc\r\n", "\n  abc \n\n", "\ufeffabc", "bearer abc", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00",
		`"abc"`, "'abc'", "“abc”", "TOKEN=abc", `export API_TOKEN="abc"`, "token: abc", `"token": "abc",`, "SIEM = 'abc' # new", "#old\nabc",
		"Authorization: Bearer abc", `"Bearer abc"`, `Bearer "abc"`, `$env:TOKEN = "abc"`,
	} {
		header := http.Header{}
		err := Credentials{TokenFile: writeFile(t, content)}.apply(header, "id", nil, time.Now())
		if got := header.Get("Authorization"); err != nil || got != "Bearer abc" {
			t.Errorf("%q: %q, %v", content, got, err)
		}
	}
}

func TestTokensThatOnlyLookWrappedStayWhole(t *testing.T) {
	for content, want := range map[string]string{
		"YWJj==": "Bearer YWJj==", "QUJD=": "Bearer QUJD=", "TOKEN=YWI=": "Bearer YWI=", "aB3=x.y": "Bearer aB3=x.y", "key:abc": "Bearer key:abc",
		"a#b": "Bearer a#b", "splunk abc": "Splunk abc", "ApiKey YQ==": "ApiKey YQ==",
	} {
		header := http.Header{}
		err := Credentials{TokenFile: writeFile(t, content)}.apply(header, "id", nil, time.Now())
		if got := header.Get("Authorization"); err != nil || got != want {
			t.Errorf("%q: %q, %v", content, got, err)
		}
	}
}

func TestHeaderAndSigningFilesAsPeopleWriteThem(t *testing.T) {
	for _, content := range []string{
		"X-Key: a b", `X-Key: "a b"`, `"X-Key: a b"`, `-H 'X-Key: a b' \`, `"X-Key": "a b",`, "x-key='a b'", "#X-Key: old\nX-Key: a b # new",
		"- X-Key: a b",
	} {
		header := http.Header{}
		if err := (Credentials{HeaderFile: writeFile(t, content)}).apply(header, "id", nil, time.Now()); err != nil ||
			!reflect.DeepEqual(header, http.Header{"X-Key": {"a b"}}) {
			t.Errorf("%q: %v, %v", content, header, err)
		}
	}
	now, signatures := time.Now(), map[string]bool{}
	for _, content := range []string{"whsec_YWI=", `"whsec_YWI="`, "WEBHOOK_SECRET=whsec_YWI=", "YWI="} {
		header := http.Header{}
		testenv.Must(t, Credentials{SigningFile: writeFile(t, content)}.apply(header, "id", nil, now))
		signatures[header.Get("Webhook-Signature")] = true
	}
	if len(signatures) != 1 {
		t.Errorf("one secret gave the signatures %v", signatures)
	}
}

func TestUnusableCredentialsAreNamedButNotQuoted(t *testing.T) {
	for want, credentials := range map[string]Credentials{
		"no such file":     {TokenFile: filepath.Join(t.TempDir(), "missing")},
		"one token":        {TokenFile: writeFile(t, "hidden\nhidden")},
		"larger than":      {TokenFile: writeFile(t, strings.Repeat("hidden", 1<<20))},
		"keep one":         {TokenFile: writeFile(t, "hidden"), HeaderFile: writeFile(t, "Authorization: hidden")},
		"not closed":       {TokenFile: writeFile(t, `TOKEN="hidden`)},
		"value is empty":   {TokenFile: writeFile(t, "TOKEN=")},
		"JSON":             {TokenFile: writeFile(t, `{"token":"hidden"}`)},
		"not expanded":     {TokenFile: writeFile(t, "${hidden}")},
		"a quote":          {HeaderFile: writeFile(t, `A: "hidden`)},
		"header 2":         {HeaderFile: writeFile(t, "A: b\nhidden")},
		"does not allow":   {HeaderFile: writeFile(t, "A: hidden\x00")},
		"Content-Type":     {HeaderFile: writeFile(t, "content-type: hidden")},
		"whsec_ followed ": {SigningFile: writeFile(t, "hidden!")},
	} {
		err := credentials.apply(http.Header{}, "id", nil, time.Now())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
