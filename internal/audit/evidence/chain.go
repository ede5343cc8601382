package evidence

import (
	"crypto/ed25519"
	"slices"
	"time"

	"github.com/decklog/decklog/internal/core/keys"
	"github.com/decklog/decklog/internal/core/proof"
	"github.com/decklog/decklog/internal/core/units"
)

// Trust is what a verification takes for granted.
type Trust struct {
	Keys []ed25519.PublicKey
	// Anchor, if set, is a seal that must still be in the chain.
	Anchor Anchor
	// anyKey accepts whichever key a seal names. That finds damage, but not forgery.
	anyKey bool
}

// lateSeal is how long a message may have waited for its seal before a report mentions it.
const lateSeal = 15 * time.Minute

// chain checks the seals themselves, in stream order. It does no I/O.
type chain struct {
	trust  Trust
	report *Report
	// first is the first sequence that is said to be left.
	first uint64

	previous proof.Seal
	// stray is the first message since previous that is on the seals' subject but is not one.
	stray *Fault
	// horizon is the latest time at which a message can have been stored and yet have expired since.
	horizon time.Time
	// gone is a time at or after which the last of the missing messages was stored.
	gone      time.Time
	anchored  bool
	untrusted bool
	// slowest is the seal that came longest after its range.
	slowest proof.Seal
}

// add takes the next message on the seals' subject. It returns the seal if its range is one to check.
func (c *chain) add(sequence uint64, body []byte) (proof.Seal, bool) {
	seal, err := proof.OpenSeal(body)
	if err != nil || seal.Log != c.report.Cluster {
		if c.stray == nil {
			c.stray = &Fault{From: sequence, Detail: "it belongs to another cluster's log"}
			if err != nil {
				c.stray.Detail = err.Error()
			}
		}
		return seal, false
	}
	if c.previous.Number != 0 && seal.From <= c.previous.To {
		c.report.reread(seal.From, Reordered, "their seal comes after a later one")
		c.report.fault(Inserted, sequence, sequence, "seal %d is repeated or out of its place here", seal.Number)
		return seal, false
	}
	c.checkKey(seal)
	c.checkLink(seal)
	c.checkRetention(seal)
	if seal.Count != seal.To-seal.From+1 && seal.From >= c.first {
		c.report.fault(Removed, seal.From, seal.To, "%d of them were already missing when they were sealed", seal.To-seal.From+1-seal.Count)
	}
	if seal.Time.Sub(seal.Oldest) > c.slowest.Time.Sub(c.slowest.Oldest) {
		c.slowest = seal
	}
	c.anchored = c.anchored || seal.Hash == c.trust.Anchor.Hash
	c.previous, c.stray = seal, nil
	c.report.Seals++
	c.report.Newest = anchorOf(seal)
	return seal, true
}

func (c *chain) checkKey(seal proof.Seal) {
	id, report := keys.ID(seal.Key), c.report
	trusted := c.trust.anyKey || slices.ContainsFunc(c.trust.Keys, func(key ed25519.PublicKey) bool { return key.Equal(seal.Key) })
	at := slices.IndexFunc(report.Keys, func(use KeyUse) bool { return use.ID == id })
	if !trusted && (at < 0 || !c.untrusted) {
		c.untrusted = true
		report.fault(Unproven, seal.From, seal.To, "sealed by key %s, which was not given; "+
			"if that key is yours, add its --public-key, and otherwise the seal is forged", id)
	}
	const maxKeys = 1000
	if at < 0 && len(report.Keys) < maxKeys {
		at, report.Keys = len(report.Keys), append(report.Keys, KeyUse{ID: id, First: seal.Time})
	}
	if at >= 0 {
		report.Keys[at].Seals++
		report.Keys[at].Last = seal.Time
	}
}

func (c *chain) checkLink(seal proof.Seal) {
	from := max(c.previous.To+1, c.first)
	var linked bool
	switch {
	case c.previous.Number != 0:
		linked = seal.Previous == c.previous.Hash && seal.From == c.previous.To+1
	case seal.Number == 1:
		linked = seal.From <= c.first
		if seal.From > 1 && seal.MaxAge == 0 {
			c.report.fault(Removed, 1, seal.From-1, "they were gone when the first seal was made, although the log had no retention")
		} else if seal.From > 1 {
			c.report.note("The chain starts at sequence %d, on %s. "+
				"Nothing shows whether the messages and seals before it expired or were removed.", seal.From, stamp(seal.Time))
		}
	default:
		// A seal is stored after its range. So if the one before has expired, this one's range has begun to.
		linked = seal.From < c.first
	}
	switch {
	case linked && c.stray != nil:
		c.report.note("Message %d is on the seals' subject but is not a seal: %s.", c.stray.From, c.stray.Detail)
	case linked:
	case c.stray != nil:
		c.report.fault(Altered, from, max(seal.From-1, from), "their seal, at sequence %d, is not valid: %s",
			c.stray.From, c.stray.Detail)
	case c.previous.Number+1 == seal.Number && c.previous.Number != 0:
		c.report.fault(Altered, c.previous.From, c.previous.To, "their seal is not the one that seal %d follows", seal.Number)
	case from >= seal.From:
		c.report.fault(Removed, 1, seal.From-1, "the seals before seal %d are gone, and expiry cannot have left it so", seal.Number)
	default:
		c.report.fault(Removed, from, seal.From-1, "their seal is missing: the chain goes on with seal %d", seal.Number)
	}
}

func (c *chain) checkRetention(seal proof.Seal) {
	c.advance(seal.Time)
	if before := c.previous; before.Number != 0 && seal.MaxAge != 0 && (before.MaxAge == 0 || seal.MaxAge < before.MaxAge) {
		c.report.note("On %s the log's retention had been shortened: messages then expired after %s.",
			stamp(seal.Time), units.Duration(seal.MaxAge))
	}
	switch {
	case seal.To < c.first:
		c.gone = seal.Newest
	case seal.From < c.first:
		c.gone = seal.Oldest
	}
}

// advance moves the horizon for the retention of the previous seal, which held until now.
func (c *chain) advance(now time.Time) {
	maxAge := c.previous.MaxAge
	skew := min(maxAge/10, 5*time.Minute)
	if horizon := now.Add(skew - maxAge); maxAge > 0 && horizon.After(c.horizon) {
		c.horizon = horizon
	}
}

// finish ends the chain. last is the last sequence there is.
func (c *chain) finish(now time.Time, last uint64) {
	c.advance(now)
	report, from := c.report, max(c.previous.To+1, c.first)
	if c.stray != nil {
		report.fault(Altered, min(from, c.stray.From), c.stray.From, "the newest seal, at sequence %d, is not valid: %s",
			c.stray.From, c.stray.Detail)
	} else if report.Seals == 0 {
		report.fault(Unproven, min(from, last), last,
			"there is no seal: no collector has run with --key-file, or the seals were removed or have all expired")
	}
	if c.gone.After(c.horizon) {
		report.fault(Removed, 1, c.first-1, "they are gone, but messages of %s cannot have expired under the retention that the seals state "+
			"(if it was only just shortened, let a collector seal that and verify again)", stamp(c.gone))
	} else if report.Seals > 0 {
		report.Expired = c.first - 1
	}
	switch anchor := c.trust.Anchor; {
	case anchor == Anchor{}:
	case c.anchored:
		report.note("The seal that was given is in the chain, so nothing up to it has been cut off or sealed anew.")
	case !anchor.Time.IsZero() && anchor.Time.Before(c.horizon) && c.first > 1:
		report.note("The seal that was given is old enough to have expired, so it shows nothing. Verify more often than the retention.")
	default:
		report.fault(Removed, from, max(from, last), "the seal that was given is not in the chain: "+
			"the tail was cut off, the log was sealed anew, or the seal is of another log or newer than this copy")
	}
	if wait := c.slowest.Time.Sub(c.slowest.Oldest); wait > lateSeal {
		report.note("Messages waited up to %s for their seal (%s, sealed on %s). A change in that time would not show.",
			units.Duration(wait.Round(time.Minute)), sequences(c.slowest.From, c.slowest.To), stamp(c.slowest.Time))
	}
	report.Intact = len(report.Faults) == 0
}
