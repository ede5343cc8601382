package forward

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"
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
	for _, content := range []string{"abc", "abc\r\n", "\n  abc \n\n", "\ufeffabc", "bearer abc", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00"} {
		header := http.Header{}
		err := Credentials{TokenFile: writeFile(t, content)}.apply(header, "id", nil, time.Now())
		if got := header.Get("Authorization"); err != nil || got != "Bearer abc" {
			t.Errorf("%q: %q, %v", content, got, err)
		}
	}
}

func TestUnusableCredentialsAreNamedButNotQuoted(t *testing.T) {
	for want, credentials := range map[string]Credentials{
		"no such file":     {TokenFile: filepath.Join(t.TempDir(), "missing")},
		"one token":        {TokenFile: writeFile(t, "hidden\nhidden")},
		"larger than":      {TokenFile: writeFile(t, strings.Repeat("hidden", 1<<20))},
		"keep one":         {TokenFile: writeFile(t, "hidden"), HeaderFile: writeFile(t, "Authorization: hidden")},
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
