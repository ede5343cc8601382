package policy

import (
	"fmt"
	"slices"
	"strings"
)

// kubed's annotations on a source.
const (
	KubedSync     = "kubed.appscode.com/sync"
	KubedContexts = "kubed.appscode.com/sync-contexts"
)

func (p *Policy) readKubed(annotations map[string]string) error {
	if contexts, ok := annotations[KubedContexts]; ok {
		p.Kubed = true
		// Only commas split: a context's name may hold spaces.
		for name := range strings.SplitSeq(contexts, ",") {
			if name = strings.TrimSpace(name); name != "" {
				p.Contexts = append(p.Contexts, name)
			}
		}
		slices.Sort(p.Contexts)
		p.Contexts = slices.Compact(p.Contexts)
	}
	text, ok := annotations[KubedSync]
	if !ok {
		return nil
	}
	p.Kubed = true
	if text == "true" {
		text = ""
	}
	if err := p.addSelector(KubedSync, text); err != nil {
		return fmt.Errorf("%s: %w", KubedSync, err)
	}
	return nil
}
