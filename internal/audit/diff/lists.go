package diff

import (
	"slices"
	"strconv"

	"github.com/decklog/decklog/internal/core/manifest"
)

// itemKeys tell apart the items of Kubernetes' lists that have no name of their own, the most exact first.
var itemKeys = [][]string{
	{"kind", "namespace", "name"}, {"name"}, {"type"}, {"mountPath"}, {"devicePath"},
	{"containerPort", "protocol"}, {"port", "protocol"}, {"key", "effect"}, {"key"},
	{"ip"}, {"host"}, {"path"}, {"topologyKey"}, {"secretName"}, {"id"},
}

// none is the partner of an item that came or went.
const none = -1

func (c *comparison) lists(path string, before, after []byte, depth int) {
	old, current := itemsOf(before), itemsOf(after)
	notObject := func(item []byte) bool { return !isObject(item) }
	switch {
	case !slices.ContainsFunc(old, notObject) && !slices.ContainsFunc(current, notObject):
		if reordered := c.items(path, old, current, depth); reordered {
			c.fields = append(c.fields, Field{Path: path, Before: before, After: after, Reordered: true})
		}
	case len(old) != len(current):
		c.whole(path, before, after)
	default:
		for i := 0; i < len(old) && !c.full(); i++ {
			c.values(path+"["+strconv.Itoa(i)+"]", old[i], current[i], depth+1)
		}
	}
}

// itemsOf counts first, because a growing slice would take several times the room of a huge list.
func itemsOf(list []byte) [][]byte {
	count := 0
	for range manifest.Elements(list) {
		count++
	}
	return slices.AppendSeq(make([][]byte, 0, count), manifest.Elements(list))
}

// items compares two lists of objects, and reports whether those in both changed places.
func (c *comparison) items(path string, old, current [][]byte, depth int) (reordered bool) {
	key := namingKey(old, current)
	p := pairItems(old, current, key)
	pathOf := func(item []byte, index int) string {
		if key == "" {
			return path + "[" + strconv.Itoa(index) + "]"
		}
		return path + "[" + manifest.Text(item, key) + "]"
	}
	last := none
	for i := 0; i < len(current) && !c.full(); i++ {
		switch partner := p.partner[i]; {
		case partner != none:
			c.values(pathOf(current[i], i), old[partner], current[i], depth+1)
			reordered, last = reordered || partner < last, partner
		case c.leaves:
			c.values(pathOf(current[i], i), nil, current[i], depth+1)
		default:
			c.whole(pathOf(current[i], i), nil, current[i])
		}
	}
	for i := 0; i < len(old) && !c.full(); i++ {
		if !p.taken[i] {
			c.whole(pathOf(old[i], i), old[i], nil)
		}
	}
	return reordered
}

// namingKey returns the key that gives each item of both lists a name of its own, or "".
func namingKey(old, current [][]byte) string {
	names := func(items [][]byte, key string) bool {
		seen := map[string]bool{}
		for _, item := range items {
			value := manifest.Field(item, key)
			if !isString(value) || string(value) == `""` || seen[string(value)] || digest.Match(value) {
				return false
			}
			seen[string(value)] = true
		}
		return true
	}
	for _, key := range []string{"name", "type"} {
		if names(old, key) && names(current, key) {
			return key
		}
	}
	return ""
}

// pairing finds for each item of a list the one that it was before.
type pairing struct {
	old, current [][]byte
	// partner has, for each current item, its index in old. taken marks those.
	partner []int
	taken   []bool
	pairs   int
}

// pairItems goes by the naming key if there is one. Otherwise it pairs the items that are
// the same, then those that share a key, and the rest in their order.
func pairItems(old, current [][]byte, namingKey string) *pairing {
	p := &pairing{old: old, current: current, partner: slices.Repeat([]int{none}, len(current)), taken: make([]bool, len(old))}
	if namingKey != "" {
		p.pairBy(func(item []byte) string { return manifest.Text(item, namingKey) })
		return p
	}
	// Most items have stayed where they were, also if the list holds the same one twice.
	for i := 0; len(p.old) == len(p.current) && i < len(p.old); i++ {
		if slices.Equal(p.old[i], p.current[i]) {
			p.partner[i], p.taken[i] = i, true
			p.pairs++
		}
	}
	p.pairBy(func(item []byte) string { return string(item) })
	for _, keys := range itemKeys {
		p.pairBy(func(item []byte) (id string) {
			for _, key := range keys {
				if value := manifest.Field(item, key); value != nil {
					id += key + string(value)
				} else if key != "namespace" && key != "protocol" {
					return ""
				}
			}
			return id
		})
	}
	p.pairBy(func([]byte) string { return "any" })
	return p
}

// pairBy pairs the remaining items that have the same id, in their order. An empty id pairs with nothing.
func (p *pairing) pairBy(idOf func(item []byte) string) {
	if p.pairs == min(len(p.old), len(p.current)) {
		return
	}
	waiting := map[string][]int{}
	for i, item := range p.old {
		if !p.taken[i] {
			if id := idOf(item); id != "" {
				waiting[id] = append(waiting[id], i)
			}
		}
	}
	for i, item := range p.current {
		if p.partner[i] != none || len(waiting) == 0 {
			continue
		}
		id := idOf(item)
		if queue := waiting[id]; len(queue) > 0 {
			p.partner[i], p.taken[queue[0]], waiting[id] = queue[0], true, queue[1:]
			p.pairs++
		}
	}
}
