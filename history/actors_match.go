package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/decklog/decklog/record"
)

// This file decides, without I/O, who made one object's
// changes. Evidence narrows a change down to some requests, and a user is named
// only if all of those are that user's.

const (
	// clockSkew is how far the API server's clock may run ahead of the collector's.
	clockSkew = 100 * time.Millisecond
	// watchLag is how long after a write the collector may see it, outside a declared delay.
	watchLag = 5 * time.Second
	// longestRequest is the API server's own limit on a write.
	longestRequest = time.Minute
	// lookBack is how long before a change evidence that names its version may lie.
	lookBack = 10 * time.Minute
)

// change is what the join needs of a manifest's record.
type change struct {
	sequence, previous uint64
	kind               record.Type
	uid, version       string
	inferred, pod      bool
	// The write happened between earliest and seen.
	earliest, seen time.Time
}

// write is an actor record: one request to change an object.
type write struct {
	record.Actor
	sequence uint64
	// unnamed requests do not say which objects of their kind they touched.
	unnamed bool
}

// verdict has no request if the evidence names nobody, or more than one user.
type verdict struct {
	by    *write
	exact bool
	// heard is true once the audit log has had its say, so that waiting would not help.
	heard bool
}

// writes holds one subject's actor records, in the order in which they began.
type writes struct {
	all []*write
	// byVersion has those whose answer named a version.
	byVersion map[string][]*write
}

func (rs *writes) add(r *write) {
	at := len(rs.all)
	if at > 0 && rs.all[at-1].Began.After(r.Began) {
		at = rs.firstFrom(r.Began)
	}
	rs.all = slices.Insert(rs.all, at, r)
	if r.Version != "" {
		if rs.byVersion == nil {
			rs.byVersion = map[string][]*write{}
		}
		rs.byVersion[r.Version] = append(rs.byVersion[r.Version], r)
	}
}

func (rs *writes) firstFrom(moment time.Time) int {
	at, _ := slices.BinarySearchFunc(rs.all, moment, func(r *write, t time.Time) int { return r.Began.Compare(t) })
	return at
}

// near returns the requests that could have made c, going by time, uid and effect.
func (rs *writes) near(c *change) []*write {
	begun := rs.all[rs.firstFrom(c.earliest.Add(-longestRequest)):rs.firstFrom(c.seen.Add(clockSkew))]
	return only(begun, func(r *write) bool { return !r.Ended.Before(c.earliest) && r.canMake(c) })
}

func (r *write) attempt() bool { return r.Source == record.FromAdmission }

func (r *write) deletes() bool { return r.Effect == record.Deleted }

// canMake allows for a delete that is held up, which first shows as an update.
func (r *write) canMake(c *change) bool {
	return (r.UID == "" || r.UID == c.uid) && (r.Effect == c.kind || c.kind == record.Updated && r.deletes() && !r.Gone)
}

// byAnswer finds the request that was answered with c's version. A write that
// changes nothing is too, but it cannot have ended before the real one began.
func (rs *writes) byAnswer(c change) (verdict, bool) {
	oldest := c.earliest.Add(-lookBack)
	switch {
	case c.kind == record.Deleted, c.kind == record.Updated && c.inferred:
		// An inferred update can sum up the work of several users.
		return verdict{}, false
	case c.kind == record.Started:
		// A recording also starts with the collector, long after the namespace's last change.
		c.kind, oldest = record.Updated, c.earliest
	case c.kind == record.Stopped:
		c.kind = record.Updated
	}
	answered := only(rs.byVersion[c.version], func(r *write) bool { return r.canMake(&c) && !r.MaybeDryRun && r.Ended.After(oldest) })
	// A create, or an update that named the version before, changed something for certain.
	found := only(answered, func(r *write) bool { return r.Effect == record.Created || r.FromVersion != "" })
	if len(found) == 0 {
		found = foremost(only(answered, func(r *write) bool { return r.Began.Before(c.seen.Add(clockSkew)) }))
	}
	return verdict{by: unanimous(found), exact: true, heard: len(found) > 0}, len(found) > 0
}

// byRemoval finds the request behind a Pod's last update. To remove a Pod at once, the API server
// first gives it a deletionTimestamp, and then answers with the version of the removal.
func (rs *writes) byRemoval(c, next *change) (verdict, bool) {
	if !c.pod || c.kind != record.Updated || c.inferred || next.kind != record.Deleted || next.inferred || next.uid != c.uid {
		return verdict{}, false
	}
	found := only(rs.byVersion[next.version], func(r *write) bool {
		return r.deletes() && r.certain() && r.UID == c.uid && r.Began.Before(c.seen.Add(clockSkew))
	})
	return verdict{by: unanimous(found), exact: true, heard: len(found) > 0}, len(found) > 0
}

// judge returns a verdict for each of one object's changes, which are in the log's order.
func judge(changes []change, own, unnamed *writes) []verdict {
	verdicts := make([]verdict, len(changes))
	attempts, successes := make([][]*write, len(changes)), make([][]*write, len(changes))
	answered := make([]bool, len(changes))
	for i := range changes {
		c := &changes[i]
		if verdicts[i], answered[i] = own.byAnswer(*c); !answered[i] && i+1 < len(changes) {
			verdicts[i], answered[i] = own.byRemoval(c, &changes[i+1])
		}
		if answered[i] || c.inferred {
			continue
		}
		var before string
		if i > 0 && changes[i-1].uid == c.uid && c.kind != record.Created {
			before = changes[i-1].version
		}
		near := own.near(c)
		attempts[i] = lastAttempts(near, c, before)
		successes[i] = only(near, func(r *write) bool { return !r.attempt() && r.Version == "" && r.buildsOn(before, c) })
		if c.kind != record.Created || len(successes[i]) == 0 {
			successes[i] = append(successes[i], only(unnamed.near(c), func(r *write) bool { return !r.attempt() })...)
		}
	}
	narrowByOrder(changes, successes)

	var end deletion
	for i := range changes {
		c := &changes[i]
		if c.uid != end.uid {
			end = deletion{uid: c.uid}
		}
		suspects := corroborate(attempts[i], successes[i])
		if !answered[i] {
			verdicts[i] = verdict{by: unanimous(suspects), heard: slices.ContainsFunc(successes[i], func(r *write) bool { return r.justBefore(c) })}
		}
		switch v := &verdicts[i]; {
		case c.kind == record.Deleted:
			end.note(suspects)
			*v = end.credit(c, own, v.heard)
		case answered[i]:
			if v.by != nil {
				end.note([]*write{v.by})
			}
		case c.kind == record.Created && len(attempts[i]) > 0:
			// Only the attempt that succeeded had this uid.
			v.by, v.exact = cmp.Or(v.by, unanimous(attempts[i])), true
		case c.kind == record.Updated:
			end.note(suspects)
			// A deletecollection may have been for other objects, unless this one goes too.
			if v.by != nil && v.by.unnamed && !slices.ContainsFunc(changes[i:], end.ends) {
				v.by = nil
			}
		}
	}
	return verdicts
}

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
		began := hole.earliest.Add(-clockSkew)
		from, _ := slices.BinarySearchFunc(chain, began, func(i int, began time.Time) int { return changes[i].seen.Compare(began) })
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

func (r *write) justBefore(c *change) bool { return r.Ended.After(c.seen.Add(-clockSkew)) }

// buildsOn is false if r is known to have started from another state than the one before c.
func (r *write) buildsOn(before string, c *change) bool {
	return r.FromVersion == "" || compareVersions(r.FromVersion, before) >= 0 && compareVersions(r.FromVersion, c.version) < 0
}

// lastAttempts keeps those made on the latest version before c, which the log itself may have left out.
func lastAttempts(near []*write, c *change, before string) []*write {
	attempts := only(near, func(r *write) bool { return r.attempt() && r.buildsOn(before, c) })
	var latest string
	for _, r := range attempts {
		if compareVersions(r.FromVersion, latest) > 0 {
			latest = r.FromVersion
		}
	}
	return only(attempts, func(r *write) bool { return r.FromVersion == "" || r.FromVersion == latest })
}

// corroborate combines the two sources: admission knows the version, and the audit log the outcome.
func corroborate(attempts, successes []*write) []*write {
	if len(attempts) == 0 {
		return successes
	}
	if len(successes) == 0 {
		return attempts
	}
	both := only(successes, func(s *write) bool {
		return slices.ContainsFunc(attempts, func(a *write) bool { return a.User == s.User && a.Effect == s.Effect })
	})
	if len(both) == 0 {
		return slices.Concat(attempts, successes)
	}
	return both
}

// deletion follows who asked for the end of one object, which can come long before the end itself.
type deletion struct {
	uid string
	// asked is true once a delete may have taken effect. With no asker, it is unclear whose.
	asked bool
	asker *write
}

func (d *deletion) ends(c change) bool { return c.uid == d.uid && c.kind == record.Deleted }

// note takes in the requests that may have made one change.
func (d *deletion) note(suspects []*write) {
	deletes := only(suspects, (*write).deletes)
	// These two show that nobody had asked before: admission drops repeats.
	afresh := slices.ContainsFunc(deletes, func(r *write) bool { return r.Gone || r.attempt() && r.FromVersion != "" })
	if len(deletes) == 0 || d.asked && !afresh {
		return
	}
	d.asked, d.asker = true, nil
	if gone := only(deletes, func(r *write) bool { return r.Gone }); len(gone) > 0 {
		// Any that ended before another began was a dry run.
		d.asker = unanimous(only(gone, func(r *write) bool { return !r.Ended.Before(gone[len(gone)-1].Began) }))
	} else if first := foremost(only(deletes, (*write).certain)); len(first) > 0 {
		rivals := only(deletes, func(r *write) bool { return !r.certain() && !r.Began.After(first[0].Ended) })
		d.asker = unanimous(append(rivals, first...))
	} else if unanimous(suspects) != nil {
		d.asker = unanimous(deletes)
	}
}

// certain is true for a request that really asked for its effect on this very object.
func (r *write) certain() bool { return !r.attempt() && !r.MaybeDryRun && !r.unnamed }

func (d *deletion) credit(c *change, own *writes, heard bool) verdict {
	first := foremost(only(own.all, func(r *write) bool { return r.deletes() && r.certain() && r.UID == c.uid }))
	if len(first) > 0 && (d.asker == nil || d.asker.User == first[0].User || first[0].Gone || !d.asker.Ended.Before(first[0].Began)) {
		return verdict{by: unanimous(first), exact: true, heard: true}
	}
	return verdict{by: d.asker, heard: heard || d.asker != nil && !d.asker.attempt() && d.asker.Ended.Before(c.earliest)}
}

// foremost keeps the requests that no other ended before.
func foremost(list []*write) []*write {
	if len(list) < 2 {
		return list
	}
	end := slices.MinFunc(list, func(a, b *write) int { return a.Ended.Compare(b.Ended) }).Ended
	return only(list, func(r *write) bool { return !r.Began.After(end) })
}

// unanimous returns the last of the requests if one user made them all.
func unanimous(list []*write) *write {
	if len(list) == 0 {
		return nil
	}
	last := list[len(list)-1]
	if slices.ContainsFunc(list, func(r *write) bool { return r.User != last.User || r.Impersonator != last.Impersonator }) {
		return nil
	}
	return last
}

func only(list []*write, keep func(*write) bool) []*write {
	var kept []*write
	for _, r := range list {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// compareVersions orders decimal numbers of any size. The empty one is the least.
func compareVersions(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
