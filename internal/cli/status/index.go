package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/checkup"
	"github.com/decklog/decklog/internal/core/indexapi"
	"github.com/decklog/decklog/internal/core/units"
)

// maxIndexLag is how far an index may be behind the log before that is a problem.
const maxIndexLag = time.Minute

// Index is the state of the index. Having none is no problem.
type Index struct {
	Replicas []indexapi.Status `json:"replicas"`
	// Silent is true if an index is connected to NATS, but none answers.
	Silent bool `json:"silent,omitempty"`
}

// AddIndex adds what the running indexes say of themselves, if the login may ask.
func (r *Report) AddIndex(ctx context.Context, source history.Stream) error {
	subject := indexapi.StatusSubject(source.Log())
	replicas, err := checkup.Gather[indexapi.Status](ctx, source.JetStream.Conn(), subject, 100*time.Millisecond)
	switch {
	case errors.Is(err, checkup.ErrDenied):
		r.Hidden = append(r.Hidden, "index")
	case errors.Is(err, checkup.ErrSilent):
		r.Index = &Index{Replicas: []indexapi.Status{}, Silent: true}
	case err != nil:
		return err
	default:
		slices.SortStableFunc(replicas, func(a, b indexapi.Status) int { return cmp.Compare(a.Name, b.Name) })
		r.Index = &Index{Replicas: nonNil(replicas)}
	}
	return nil
}

func (r *Report) indexLines() (lines []string) {
	switch {
	case r.Index == nil:
		return nil
	case r.Index.Silent:
		return []string{"one is connected to NATS but does not answer, so reads are slow: restart it"}
	case len(r.Index.Replicas) == 0:
		return []string{"none is running; `decklog index` makes reading a long log fast"}
	}
	for _, replica := range r.Index.Replicas {
		state := "is up to date"
		if replica.LagMessages > 0 {
			state = fmt.Sprintf("is %d messages (%s) behind", replica.LagMessages, units.Duration(roughly(lagOf(replica))))
		}
		if replica.Stopped != "" {
			lines = append(lines, fmt.Sprintf("%s has stopped: %s", replica.Name, replica.Stopped))
		} else {
			lines = append(lines, fmt.Sprintf("%s %s, in %s", replica.Name, state, units.Bytes(int64(replica.DiskBytes))))
		}
	}
	return lines
}

func lagOf(replica indexapi.Status) time.Duration {
	return time.Duration(replica.LagSeconds * float64(time.Second))
}

func (r *Report) indexProblems() []string {
	switch {
	case r.Index == nil:
	case r.Index.Silent:
		return []string{"the index does not answer"}
	case slices.ContainsFunc(r.Index.Replicas, func(s indexapi.Status) bool { return s.Stopped != "" }):
		return []string{"the index has stopped"}
	case slices.ContainsFunc(r.Index.Replicas, func(s indexapi.Status) bool { return lagOf(s) > maxIndexLag }):
		return []string{"the index is behind the log"}
	}
	return nil
}
