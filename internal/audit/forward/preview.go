package forward

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/subjects"
)

// Preview calls show with the body of each request for the past records of the
// selection. It sends nothing and keeps no position. It fails if a record would be set aside.
func (f *Forwarder) Preview(ctx context.Context, show func(body []byte) error) error {
	selection, err := f.selection(ctx)
	if err != nil {
		return err
	}
	gaps, err := f.pastGaps(ctx, selection.Query)
	if err != nil {
		return err
	}
	p := preview{Forwarder: f, show: show}
	for entry, err := range f.history.Replay(ctx, selection.Query) {
		if err != nil {
			return err
		}
		for ; len(gaps) > 0 && gaps[0].Sequence < entry.Sequence; gaps = gaps[1:] {
			p.queue = append(p.queue, gaps[0])
		}
		p.queue = append(p.queue, entry)
		if err := p.flush(f.config.Format.batchSize()); err != nil {
			return err
		}
	}
	p.queue = append(p.queue, gaps...)
	if err := p.flush(1); err != nil {
		return err
	}
	f.noteMissingFields(selection.Query)
	if p.failed > 0 {
		return fmt.Errorf("%d of %d records would be set aside", p.failed, p.records)
	}
	f.config.Log.Info().Int("records", p.records).Int("requests", p.requests).Msg("this was a dry run: nothing was sent or stored")
	return nil
}

func (f *Forwarder) pastGaps(ctx context.Context, q history.Query) (gaps []history.Entry, err error) {
	if f.config.NoGaps {
		return nil, nil
	}
	scan := history.Scan{Filter: f.config.Stream.Log().Section(subjects.Gaps), From: q.Since.Sequence, To: q.Until.Sequence}
	for gap, err := range f.history.Records(ctx, scan) {
		if err != nil {
			return nil, err
		}
		kind := gap.Address.Object.Kind
		inWindow := !gap.Time.Before(q.Since.Time) && (q.Until.Time.IsZero() || !gap.Time.After(q.Until.Time))
		if inWindow && (len(q.Kinds) == 0 || slices.Contains(q.Kinds, kind)) && !slices.Contains(q.ExcludeKinds, kind) {
			gaps = append(gaps, history.Entry{Record: gap})
		}
	}
	return gaps, nil
}

type preview struct {
	*Forwarder
	show                      func(body []byte) error
	queue                     []history.Entry
	records, requests, failed int
	warnedOfJSON              bool
}

// flush shows batches for as long as the queue has at least so many entries.
func (p *preview) flush(least int) error {
	for len(p.queue) >= least {
		count := p.config.Format.fitting(p.queue)
		if err := p.batch(p.queue[:count]); err != nil {
			return err
		}
		p.records, p.queue = p.records+count, p.queue[count:]
	}
	return nil
}

func (p *preview) batch(batch []history.Entry) error {
	m, err := p.config.Format.encode(batch)
	switch {
	case err != nil && len(batch) > 1:
		return errors.Join(p.batch(batch[:len(batch)/2]), p.batch(batch[len(batch)/2:]))
	case err != nil:
		p.failed++
		p.config.Log.Error().Err(err).Uint64("sequence", batch[0].Sequence).Msg("this record would be set aside")
		return nil
	case m.body == nil:
		return nil
	}
	if !p.warnedOfJSON && strings.HasPrefix(m.contentType, "application/json") && !isJSON(m.body) {
		p.warnedOfJSON = true
		p.config.Log.Warn().Uint64("sequence", batch[0].Sequence).
			Msg("this body is not JSON: pass values through toJson, or give another --content-type")
	}
	p.requests++
	return p.show(m.body)
}

// isJSON allows several values in a row, as Splunk does.
func isJSON(body []byte) bool {
	for values := json.NewDecoder(bytes.NewReader(body)); ; {
		if err := values.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}
