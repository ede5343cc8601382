package textfile

import (
	"errors"
	"regexp"
	"strings"
)

// People paste credentials from shell scripts, .env files, YAML and curl commands. What is around the value is taken off.
var (
	trailingComment = regexp.MustCompile(`\s+#(\s.*)?$`)
	// A base64 token ends in = too, so a name counts only if it looks like a variable's and a value follows.
	assignment = regexp.MustCompile(`^(?:export\s+|set\s+|\$env:)?["']?` +
		`(?:[A-Z][A-Z0-9_]*|(?i:[\w.-]*(?:token|secret|key|password|authorization|bearer)))["']?\s*(?:=|:\s)\s*([^=\s].*)$`)
	emptyAssignment = regexp.MustCompile(`^(?:export\s+)?[A-Z_]*(?:TOKEN|SECRET|KEY|token)\s*[=:]$`)
	bareLabel       = regexp.MustCompile(`(?i)^(token|authorization):`)
	quotedToken     = regexp.MustCompile(`^((?i:Bearer|Splunk|ApiKey|Basic|Token)\s+)["']([^"']+)["']$`)
	headerPrefix    = regexp.MustCompile(`^(?:(?:-H|--header|export|-)\s+)?`)
)

const quotes = "\"'`“”‘’"

// unquote removes one pair of quotes from around a text that has no others, or from the token in Bearer "abc".
func unquote(text string) string {
	text = strings.TrimSpace(text)
	for _, pair := range [][2]string{{`"`, `"`}, {"'", "'"}, {"`", "`"}, {"“", "”"}, {"‘", "’"}} {
		inner, opened := strings.CutPrefix(strings.TrimRight(text, ",;"), pair[0])
		if inner, closed := strings.CutSuffix(inner, pair[1]); opened && closed && !strings.Contains(inner, pair[1]) {
			return strings.TrimSpace(inner)
		}
	}
	return quotedToken.ReplaceAllString(text, "$1$2")
}

// withoutComment leaves a # alone if it may be inside quotes.
func withoutComment(line string) string {
	rest := trailingComment.ReplaceAllString(line, "")
	if strings.Count(rest, `"`)%2 != 0 || strings.Count(rest, "'")%2 != 0 {
		return line
	}
	return rest
}

// Secret reads abc, "abc", TOKEN=abc, export TOKEN='abc' and token: abc alike.
func Secret(line string) (string, error) {
	text := unquote(bareLabel.ReplaceAllString(withoutComment(line), "$1: "))
	if parts := assignment.FindStringSubmatch(text); parts != nil {
		text = unquote(parts[1])
	}
	switch {
	case text == "" || emptyAssignment.MatchString(text):
		return "", errors.New("the value is empty")
	case strings.HasPrefix(text, "{"):
		return "", errors.New("it looks like JSON; put the value alone in the file")
	case strings.HasPrefix(text, "$(") || strings.HasPrefix(text, "${"):
		return "", errors.New("it holds a shell variable or command, which is not expanded; put the value itself in the file")
	case strings.Trim(text, quotes) != text:
		return "", errors.New("a quote is not closed; put the value alone in the file")
	}
	return text, nil
}

// Header reads Name: value, "Name: value", "Name": "value" and -H 'Name: value' alike.
func Header(line string) (string, error) {
	text := unquote(strings.TrimSuffix(headerPrefix.ReplaceAllString(withoutComment(line), ""), ` \`))
	at := strings.IndexAny(text, ":=")
	if at < 0 {
		return text, nil // It is no header, which the caller finds when it parses it.
	}
	name, value := unquote(text[:at]), unquote(text[at+1:])
	switch {
	case value == "":
		return "", errors.New("its value is empty")
	case strings.ContainsAny(name, quotes), strings.Count(value, `"`)%2 != 0:
		return "", errors.New(`a quote is not closed; write it as Name: value`)
	}
	return name + ": " + value, nil
}
