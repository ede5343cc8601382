package policy

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// decklog's own annotations on a source.
const (
	replicatePrefix     = "decklog.io/replicate"
	pullPrefix          = "decklog.io/pull"
	ReplicateTo         = replicatePrefix + "-to"
	ReplicateToMatching = replicatePrefix + "-to-matching"
	ReplicateKeys       = replicatePrefix + "-keys"
	ReplicateAs         = replicatePrefix + "-as"
	ReplicateMetadata   = replicatePrefix + "-metadata"
	PullableBy          = "decklog.io/pullable-by"
	DeletionPolicy      = "decklog.io/deletion-policy"
)

// Adopt is set by an object's owner to hand it to a source or a generator.
const Adopt = "decklog.io/adopt"

func (p *Policy) readDecklog(annotations map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		var err error
		switch value := annotations[key]; key {
		case ReplicateTo:
			p.names, err = ParseGlobs(value)
		case ReplicateToMatching:
			err = p.readSelectors(value)
		case ReplicateKeys:
			p.Keys, err = parseKeys(value)
		case ReplicateAs:
			p.Name = strings.TrimSpace(value)
			if len(validation.IsDNS1123Subdomain(p.Name)) > 0 {
				err = fmt.Errorf("%s is not an object name: use up to 253 lower-case letters, digits, hyphens and dots", quote(value))
			}
		case ReplicateMetadata:
			p.metadata = new(bool)
			if *p.metadata, err = strconv.ParseBool(strings.ToLower(strings.TrimSpace(value))); err != nil {
				err = fmt.Errorf("%s is neither true nor false: write one of them", quote(value))
			}
		case PullableBy:
			p.pullers, err = ParseGlobs(value)
		case DeletionPolicy:
			p.Deletion, err = ParseDeletion(value)
		default:
			// Ignoring a misspelt replicate-keys would hand out every key.
			if strings.HasPrefix(key, replicatePrefix) {
				err = errors.New("no such annotation: write replicate-to, replicate-to-matching, replicate-keys, replicate-as or replicate-metadata")
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

func (p *Policy) readSelectors(text string) error {
	for part := range strings.SplitSeq(text, ";") {
		if part = strings.TrimSpace(part); part == "" {
			continue
		}
		if err := p.addSelector(ReplicateToMatching, part); err != nil {
			return err
		}
	}
	return nil
}

var spacedEquals = regexp.MustCompile(`\s*=\s*`)

func parseKeys(text string) ([]Key, error) {
	var keys []Key
	origins := map[string]string{}
	for _, word := range splitList(spacedEquals.ReplaceAllString(text, "=")) {
		from, to, renamed := strings.Cut(word, "=")
		if !renamed {
			to = from
		}
		if len(validation.IsConfigMapKey(from))+len(validation.IsConfigMapKey(to)) > 0 {
			return nil, fmt.Errorf("%s is not a key: write ca.crt, or tls.crt=cert.pem to rename one", quote(word))
		}
		if origin, taken := origins[to]; taken && origin != from {
			return nil, fmt.Errorf("both %s and %s would become %s: rename one of them", origin, from, to)
		} else if !taken {
			origins[to], keys = from, append(keys, Key{From: from, To: to})
		}
	}
	if keys == nil {
		return nil, errors.New("it names no key: list some, or remove the annotation to copy them all")
	}
	return keys, nil
}
