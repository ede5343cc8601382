package progress

import (
	"strings"

	"github.com/decklog/decklog/subjects"
)

// WatchFilters returns the filters for the cursors or the coverage notes of the watches that see
// a namespace: the cluster-wide ones and its own. With no namespace, it selects the whole section.
func WatchFilters(log subjects.Log, section subjects.Section, namespace string) []string {
	all := log.Section(section)
	if namespace == "" {
		return []string{all}
	}
	return []string{strings.TrimSuffix(all, ">") + "_all.>", log.NamespaceSection(section, namespace)}
}
