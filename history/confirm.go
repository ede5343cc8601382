package history

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/core/streams"
)

// confirmWait is the longest that a check waits for the collectors. They take two to four seconds.
const confirmWait = 8 * time.Second

// Confirmer is a [Source] that can reach the log's collectors. A source that wraps another should pass the call on.
type Confirmer interface {
	// Confirm asks the collectors to note in the log that they are up to date, and returns
	// when the first has done so. It fails at once if none listens, or the login may not ask.
	Confirm(ctx context.Context) error
}

// Confirm implements [Confirmer].
func (s Stream) Confirm(ctx context.Context) error {
	subject := progress.RequestSubject(s.Log())
	_, api, _ := strings.Cut(subject, ".")
	_, err := streams.Request(ctx, s.reader(), api, func(ctx context.Context) (*nats.Msg, error) {
		return s.JetStream.Conn().RequestWithContext(ctx, subject, nil)
	})
	return err
}

// awaitConfirmation asks the collectors for fresh notes, and calls settled until it
// reports true or the wait is over. A reply proves nothing: only the log vouches.
func (l *Log) awaitConfirmation(ctx context.Context, settled func() (bool, error)) error {
	source, ok := l.Source.(Confirmer)
	if !ok {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, confirmWait)
	defer cancel()
	if err := source.Confirm(waiting); err != nil && waiting.Err() == nil {
		return nil // Nobody can be asked, so the warnings stand.
	}
	for {
		done, err := settled()
		if done || err != nil || waiting.Err() != nil {
			return err
		}
		select {
		case <-waiting.Done():
		case <-time.After(500 * time.Millisecond):
		}
	}
}
