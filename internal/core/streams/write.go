package streams

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/record"
)

var (
	// ErrMoved means that a subject's last message is not the expected one, or that another write to it is under way.
	ErrMoved = errors.New("another write to the subject came first")
	// ErrFull means that the stream, the account or the server has no room.
	ErrFull = errors.New("the stream is full: raise its limit with `decklog setup --max-bytes`, or give NATS more storage")
	// ErrTooLarge means that the message can never be stored.
	ErrTooLarge = errors.New("the message is larger than the server or the stream allows")
)

// JetStream error codes that nats.go does not name.
const (
	codeAccountResources      jetstream.ErrorCode = 10002
	codeUnavailable           jetstream.ErrorCode = 10008
	codeInsufficientResources jetstream.ErrorCode = 10023
	codeStorageExceeded       jetstream.ErrorCode = 10047
	codeReplicasNeedCluster   jetstream.ErrorCode = 10074
	codeMessageTooLarge       jetstream.ErrorCode = 10054
	codeStoreFailed           jetstream.ErrorCode = 10077
	codeHeaderTooLarge        jetstream.ErrorCode = 10097
	codeMaxBytesRequired      jetstream.ErrorCode = 10113
	codeSubjectBusy           jetstream.ErrorCode = 10164
)

// Append stores r only if its subject's last message has the sequence
// expected, where 0 means that there is none. After an error other than
// [ErrMoved], [ErrFull] or [ErrTooLarge] the record may or may not be stored.
func (s *Stream) Append(ctx context.Context, r *record.Record, expected uint64) (sequence uint64, err error) {
	return s.AppendMsg(ctx, &nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data}, expected)
}

// AppendMsg is [Stream.Append] for a message that is not a record.
func (s *Stream) AppendMsg(ctx context.Context, msg *nats.Msg, expected uint64) (sequence uint64, err error) {
	if msg.Header == nil {
		msg.Header = nats.Header{}
	}
	msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(expected, 10))
	return s.Publish(ctx, msg)
}

// Publish stores a message whatever its subject holds.
func (s *Stream) Publish(ctx context.Context, msg *nats.Msg) (sequence uint64, err error) {
	waiting, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	ack, err := s.reader.JetStream.PublishMsg(waiting, msg)
	if errors.Is(err, context.DeadlineExceeded) && s.dropsWrites(ctx) {
		return 0, fmt.Errorf("cannot write to stream %s: %w", s.CachedInfo().Config.Name, ErrNotStoring)
	}
	if err != nil {
		return 0, s.classify(err)
	}
	return ack.Sequence, nil
}

func (s *Stream) classify(err error) error {
	if errors.Is(err, nats.ErrMaxPayload) {
		return ErrTooLarge
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		switch refusal.ErrorCode {
		case jetstream.JSErrCodeStreamWrongLastSequence, codeSubjectBusy:
			return ErrMoved
		case codeMessageTooLarge, codeHeaderTooLarge:
			return ErrTooLarge
		case codeStoreFailed, codeAccountResources, codeInsufficientResources:
			return fmt.Errorf("%w (%s)", ErrFull, refusal.Description)
		}
	}
	return explain(s.reader.JetStream, "write to stream "+s.CachedInfo().Config.Name, err)
}

// MaxMessage returns the most bytes that a message's headers and body may have.
func (s *Stream) MaxMessage() int {
	limit := int(s.reader.JetStream.Conn().MaxPayload())
	if own := int(s.CachedInfo().Config.MaxMsgSize); own > 0 {
		return min(limit, own)
	}
	return limit
}
