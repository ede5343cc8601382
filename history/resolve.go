package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/decklog/decklog/history/internal/coverage"
	"github.com/decklog/decklog/internal/core/typename"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// ErrUnknown means that the log knows no such type or namespace.
var ErrUnknown = errors.New("the log has no")

// Resolve reads TYPE[/NAME] as kubectl does: "deploy", "Deployment/web",
// "deployments.apps", "cm,secrets" or a category such as "all". It looks in the
// log alone, for one namespace or for all. An empty text gives no kinds. For an
// unknown type the error wraps [ErrUnknown] and lists the near matches.
func (l *Log) Resolve(ctx context.Context, namespace, text string) (kinds []subjects.Kind, name string, err error) {
	if text == "" {
		return nil, "", nil
	}
	types, name, named := strings.Cut(text, "/")
	if named && name == "" || strings.Trim(types, ", ") == "" {
		return nil, "", fmt.Errorf("%q is not TYPE or TYPE/NAME, such as deploy/web", text)
	}
	known, err := l.notedKinds(ctx, namespace)
	if err != nil {
		return nil, "", err
	}
	if len(known) > 0 {
		if kinds, err = resolveTypes(known, types); !errors.Is(err, ErrUnknown) {
			return kinds, name, err
		}
	}
	// The notes are hidden from this reader, or have expired before the records. Finding the kinds in the records
	// reads every object that ever was, and none of those kinds could outrank the full name of a built-in one.
	inFull := builtInKinds()
	for i := range inFull {
		inFull[i].ShortNames, inFull[i].Categories = nil, nil
	}
	if kinds, err = resolveTypes(inFull, types); err == nil && len(known) == 0 && !strings.Contains(types, ".") {
		return kinds, name, nil
	}
	seen, err := l.seenKinds(ctx, namespace)
	if err != nil {
		return nil, "", err
	}
	kinds, err = resolveTypes(slices.Concat(known, seen, builtInKinds()), types)
	return kinds, name, err
}

func resolveTypes(known []record.Coverage, types string) ([]subjects.Kind, error) {
	var kinds []subjects.Kind
	for _, word := range strings.FieldsFunc(types, func(r rune) bool { return r == ',' || r == ' ' }) {
		found, err := resolveType(known, word)
		if err != nil {
			return nil, err
		}
		kinds = appendNew(kinds, found...)
	}
	return kinds, nil
}

func appendNew[T comparable](set []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(set, item) {
			set = append(set, item)
		}
	}
	return set
}

func resolveType(known []record.Coverage, word string) ([]subjects.Kind, error) {
	name := typename.Parse(word)
	var best, category []subjects.Kind
	var bestRank []bool
	spellings := map[string]string{}
	for _, kind := range known {
		if kind.Resource == "*" {
			continue
		}
		long := typename.FullNames(kind)
		for _, spelling := range slices.Concat(long, kind.ShortNames, []string{kind.String()}) {
			spellings[spelling] = kind.String()
		}
		if !name.Qualified && slices.Contains(kind.Categories, name.Word) {
			category = appendNew(category, kind.Kind)
		}
		isFull := slices.Contains(long, name.Word)
		if name.Word == "" || !isFull && !slices.Contains(kind.ShortNames, name.Word) || !name.AllowsGroup(kind.Group) {
			continue
		}
		// As with kubectl, a full name beats a short one, and Kubernetes' own kinds come first.
		rank := []bool{isFull, name.IsGroup(kind.Group), !kind.Custom, kind.State != record.Removed}
		switch order := slices.CompareFunc(rank, bestRank, compareBools); {
		case order > 0:
			best, bestRank = []subjects.Kind{kind.Kind}, rank
		case order == 0:
			best = appendNew(best, kind.Kind)
		}
	}
	switch {
	case len(best) == 1:
		return best, nil
	case len(best) > 1:
		return nil, fmt.Errorf("type %q is ambiguous: write one of %s", word, coverage.ListKinds(best, len(best)))
	case len(category) > 0:
		return category, nil
	}
	return nil, fmt.Errorf("%w type %q%s; `decklog status` lists the kinds. One that has no namespace is read with no -n, "+
		"and is recorded only with --cluster-scoped", ErrUnknown, word, suggest(strings.ToLower(word), spellings))
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// suggest words the meanings of the spellings that are close to word, or returns "".
func suggest(word string, spellings map[string]string) string {
	const longest = 320 // No name of a type or namespace is longer.
	if len(word) > longest {
		return ""
	}
	distances := map[string]int{}
	var near []string
	for spelling, meaning := range spellings {
		distance := editDistance(word, spelling)
		contained := min(len(word), len(spelling)) > 3 && (strings.Contains(spelling, word) || strings.HasPrefix(word, spelling))
		if spelling == "" || distance > 1+len(word)/5 && !contained {
			continue
		}
		if earlier, ok := distances[meaning]; !ok || distance < earlier {
			distances[meaning], near = distance, appendNew(near, meaning)
		}
	}
	if len(near) == 0 {
		return ""
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(distances[a]-distances[b], cmp.Compare(a, b)) })
	return " (did you mean " + strings.Join(near[:min(5, len(near))], " or ") + "?)"
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				rows[i][j] = 1 + min(rows[i-2][j-2], rows[i-1][j], rows[i][j-1])
			default:
				rows[i][j] = 1 + min(rows[i-1][j-1], rows[i-1][j], rows[i][j-1])
			}
		}
	}
	return rows[len(a)][len(b)]
}
