package subjects

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strings"
)

const (
	// maxToken keeps a whole subject inside NATS's 4,096-byte control line.
	maxToken = 768
	// cutMark is escaped everywhere else, so a cut token never equals a whole one.
	cutMark   = "~"
	hashBytes = 16
	upperHex  = "0123456789ABCDEF"
)

// Escape turns any non-empty text into one subject token. A dot becomes an
// underscore, and each byte outside A-Z, a-z, 0-9, "-" and ":" becomes %XX. A
// token that would pass 768 bytes is cut and ends in "~" and a hash of the text.
func Escape(text string) string {
	if len(text) <= maxToken && !strings.ContainsFunc(text, func(r rune) bool { return r > 0x7f || !plain(byte(r)) }) {
		return text
	}
	token := make([]byte, 0, min(len(text), maxToken)+8)
	for i := 0; i < len(text) && len(token) <= maxToken; i++ {
		switch c := text[i]; {
		case plain(c):
			token = append(token, c)
		case c == '.':
			token = append(token, '_')
		default:
			token = append(token, '%', upperHex[c>>4], upperHex[c&0xf])
		}
	}
	if len(token) <= maxToken {
		return string(token)
	}
	sum := sha256.Sum256([]byte(text))
	return string(token[:maxToken-len(cutMark)-2*hashBytes]) + cutMark + hex.EncodeToString(sum[:hashBytes])
}

// Unescape reverses [Escape]. It reports false for a token that was cut, or
// that Escape does not produce.
func Unescape(token string) (string, bool) {
	text, err := url.PathUnescape(strings.ReplaceAll(token, "_", "."))
	if err != nil || text == "" || Escape(text) != token {
		return "", false
	}
	return text, true
}

func plain(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == ':'
}

const (
	coreGroup = "core"
	// groupNamedCore keeps an API group that is really called "core" apart from the empty one.
	groupNamedCore = "%63ore"
)

func escapeGroup(group string) string {
	switch group {
	case "":
		return coreGroup
	case coreGroup:
		return groupNamedCore
	}
	return Escape(group)
}

func unescapeGroup(token string) (string, bool) {
	switch token {
	case coreGroup:
		return "", true
	case groupNamedCore:
		return coreGroup, true
	}
	return Unescape(token)
}
