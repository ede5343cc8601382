package collector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/decklog/decklog/collector/internal/catalog"
	"github.com/decklog/decklog/collector/internal/store"
	"github.com/decklog/decklog/internal/core/manifest"
	"github.com/decklog/decklog/internal/core/redaction"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
)

// redactedField is one TYPE:PATH, parsed.
type redactedField struct {
	kinds catalog.Pattern
	path  manifest.Path
}

func parseRedactedFields(texts []string) (fields []redactedField, err error) {
	for _, text := range texts {
		kinds, path, found := strings.Cut(text, ":")
		if !found {
			return nil, fmt.Errorf("%q has no path: write TYPE:PATH, such as configmaps:data.password", text)
		}
		var field redactedField
		if field.kinds, err = catalog.ParsePattern(kinds); err != nil {
			return nil, err
		}
		if field.path, err = manifest.ParsePath(path); err != nil {
			return nil, err
		}
		fields = append(fields, field)
	}
	return fields, nil
}

// redactionRules returns what the options ask for, each rule once.
func (o Options) redactionRules() redaction.Rules {
	rules := redaction.Rules{}.Strictest(redaction.Rules{Fields: o.Redact})
	rules.Harmless = slices.Compact(slices.Sorted(slices.Values(words(o.HarmlessAnnotations))))
	return rules
}

// rulesInForce is the stricter of the log's rules and the collector's own. It
// outlasts a NATS connection, so that rules which the log has lost are put back.
type rulesInForce struct {
	changed wake.Signal

	mu     sync.Mutex
	note   redaction.Note
	fields []redactedField
}

// applyTo adds the rules for one kind to its policy.
func (f *rulesInForce) applyTo(policy *manifest.Policy, kind record.Coverage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	policy.Harmless = f.note.Harmless
	for _, field := range f.fields {
		if field.kinds.Matches(kind) {
			policy.Redact = append(policy.Redact, field.path)
		}
	}
}

// adopt puts the stored rules in force together with the collector's own, and returns the note that the log should hold.
func (f *rulesInForce) adopt(stored redaction.Note, own redaction.Rules) (note redaction.Note, changed bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	note = stored
	switch {
	case stored.Sequence == 0 && f.note.Changed.IsZero():
		note.Rules = own
	case stored.Sequence == 0:
		note.Rules, note.Changed = f.note.Rules, f.note.Changed
	case stored.Changed.Before(f.note.Changed):
		note.Rules, note.Changed = f.note.Strictest(stored.Rules), f.note.Changed
	}
	note = note.With(note.Strictest(own))
	fields, err := parseRedactedFields(note.Fields)
	if err != nil {
		return note, false, fmt.Errorf("the log has a redaction rule that cannot be applied: %w; upgrade, or `decklog redactions --drop` it", err)
	}
	changed = f.note.Changed.IsZero() || !note.Equal(f.note.Rules)
	f.note, f.fields = note, fields
	if changed {
		f.changed.Fire()
	}
	return note, changed, nil
}

// syncRules reads the log's rules, applies them, and stores any that the log lacks or that would expire.
// It fails only if it cannot know the rules: a log that takes no note takes no manifest either.
func (c *Collector) syncRules(ctx context.Context, stream *streams.Stream, s *store.Store) error {
	own := c.config.redactionRules()
	return store.Retry(ctx, func() error {
		stored, err := redaction.Read(ctx, stream, s.Log)
		if err != nil {
			return err
		}
		note, changed, err := c.rules.adopt(stored, own)
		if err != nil {
			return err
		}
		if changed {
			c.logRules(note.Rules, own)
		}
		same := stored.Sequence != 0 && note.Changed.Equal(stored.Changed) && note.Equal(stored.Rules)
		if same && !stored.Written.Before(s.RefreshBefore(time.Now())) {
			return nil
		}
		r, err := note.Record(s.Log)
		if err != nil {
			return err
		}
		_, err = s.Append(ctx, &r, stored.Sequence)
		if errors.Is(err, streams.ErrMoved) || errors.Is(err, store.ErrLost) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			c.health.warn(fmt.Errorf("the redaction rules apply, but are not in the log yet: %w", err))
		}
		return nil
	})
}

// logRules says where the rules in force are stricter than the collector's flags.
func (c *Collector) logRules(inForce, own redaction.Rules) {
	if added := slices.DeleteFunc(slices.Clone(inForce.Fields), own.Redacts); len(added) > 0 {
		c.config.Log.Warn().Strs("rules", added).
			Msg("the log has redaction rules that --redact lacks, and they apply too; `decklog redactions --drop` ends one")
	}
	allowed := func(key string) bool { return slices.Contains(inForce.Harmless, key) }
	if refused := slices.DeleteFunc(slices.Clone(own.Harmless), allowed); len(refused) > 0 {
		c.config.Log.Warn().Strs("keys", refused).
			Msg("the log's redaction rules still digest these --harmless-annotations; `decklog redactions --allow-annotation` ends that")
	}
}

// followRules keeps the rules in force current until ctx ends, or fails once it cannot know them.
func (c *Collector) followRules(ctx context.Context, stream *streams.Stream, s *store.Store) error {
	ctx, stop := context.WithCancelCause(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer stop(nil)
	var noted wake.Signal
	next := noted.Next()
	following.Go(func() {
		stop(s.Follow(ctx, []string{redaction.Subject(s.Log)}, false, func(record.Record) error {
			noted.Fire()
			return nil
		}))
	})
	for wake.Sleep(ctx, s.RefreshInterval(5*time.Second), next) {
		next = noted.Next()
		if err := c.syncRules(ctx, stream, s); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
