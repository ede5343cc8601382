package history

import (
	"slices"

	"github.com/decklog/decklog/record"
)

// narrowByOrder drops the candidates that would leave a neighbouring change
// with none: a request makes at most one change, and one that ended before
// another began made the earlier. Where that leaves a change with no candidate,
// the audit log lacks a request, and the changes around it lose theirs as well.
func narrowByOrder(changes []change, candidates [][]*write) {
	// One delete can show as an update and then a deletion, so deletions stay out of it.
	var chain []int
	for i, c := range changes {
		if len(candidates[i]) > 0 && c.kind != record.Deleted {
			chain = append(chain, i)
		}
	}
	var unexplained []*change
	narrow := func(at, neighbour int, fits func(own, other *write) bool) {
		if len(candidates[at]) == 0 || len(candidates[neighbour]) == 0 {
			return
		}
		candidates[at] = only(candidates[at], func(own *write) bool {
			return slices.ContainsFunc(candidates[neighbour], func(other *write) bool { return fits(own, other) })
		})
		if len(candidates[at]) == 0 {
			unexplained = append(unexplained, &changes[at])
		}
	}
	for k := 1; k < len(chain); k++ {
		narrow(chain[k], chain[k-1], func(own, other *write) bool { return other.canPrecede(own) })
	}
	for k := len(chain) - 2; k >= 0; k-- {
		narrow(chain[k], chain[k+1], (*write).canPrecede)
	}
	for _, hole := range unexplained {
		from, _ := slices.BinarySearchFunc(chain, hole, func(i int, hole *change) int { return changes[i].seen.Compare(hole.earliest.Add(-clockSkew)) })
		for _, i := range chain[from:] {
			if changes[i].earliest.After(hole.seen.Add(clockSkew)) {
				break
			}
			candidates[i] = nil
		}
	}
}

// canPrecede allows for an eviction, which sets a condition on its Pod and then deletes it.
func (r *write) canPrecede(next *write) bool {
	return (r != next || r.Subresource == "eviction") && !r.Began.After(next.Ended)
}
