package actors

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/decklog/decklog/internal/core/probes"
	"github.com/decklog/decklog/internal/core/reload"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/core/wake"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const (
	upkeepEvery   = 250 * time.Millisecond
	announceEvery = time.Minute
	// maxEarly bounds the claims that wait to see whether their namespace has just opted in.
	maxEarly = 10_000
	// largeCallsAtOnce bounds the memory of one endpoint. Further ones wait their turn. Small
	// calls never do, so that neither slow callers nor a slow NATS make the cluster's writes queue.
	largeCallsAtOnce = 32
	smallCall        = 128 << 10
	readTimeout      = 30 * time.Second
	drainTimeout     = 500 * time.Millisecond
)

var errStarting = errors.New("the webhooks are waiting for the log")

// Config sets up the webhooks.
type Config struct {
	Audit, Admission Endpoint
	// KeepLeases also stores who updates Leases.
	KeepLeases bool

	JetStream jetstream.JetStream
	Log       subjects.Log
	Logger    zerolog.Logger
	Metrics   prometheus.Registerer
}

// Service serves the audit and admission webhooks. Any number can run at once.
type Service struct {
	config   Config
	webhooks []*webhook
	scope    *scope
	// stream is nil until the scope has been read once.
	stream atomic.Pointer[streams.Stream]
	// complaints is a logger that callers cannot flood.
	complaints      zerolog.Logger
	calls, outcomes *prometheus.CounterVec

	mu    sync.Mutex
	early []earlyClaim
}

// earlyClaim is for a namespace that is not recorded, unless the log is about to say so.
type earlyClaim struct {
	claim
	expires time.Time
}

type webhook struct {
	endpoint Endpoint
	source   record.Source
	// credentials follow the endpoint's files.
	credentials func() credentials
	maxBody     int64
	// serve returns an error, before it writes anything, if the body is unusable.
	serve func(http.ResponseWriter, *http.Request) error
	turns chan struct{}
	// lastCall is in Unix nanoseconds, or 0.
	lastCall atomic.Int64
	// announced and announcedCall belong to the upkeep loop.
	announced     time.Time
	announcedCall bool
}

// New checks the endpoints and reads their files.
func New(config Config) (*Service, error) {
	metrics := promauto.With(config.Metrics)
	s := &Service{
		config: config, scope: newScope(config.Log, config.KeepLeases),
		complaints: config.Logger.Sample(&zerolog.BurstSampler{Burst: 5, Period: time.Minute}),
		calls: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "decklog_actor_calls_total", Help: "Calls to the audit and admission webhooks.",
		}, []string{"source", "result"}),
		outcomes: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "decklog_actor_records_total", Help: "Actor records, by whether they could be stored.",
		}, []string{"source", "result"}),
	}
	audit := &webhook{endpoint: config.Audit, source: record.FromAudit, maxBody: maxBatch, serve: s.serveAudit}
	admission := &webhook{endpoint: config.Admission, source: record.FromAdmission, maxBody: maxReview, serve: s.serveAdmission}
	if err := errors.Join(s.add(audit), s.add(admission)); err != nil {
		return nil, err
	}
	return s, nil
}

// add leaves out a webhook that is turned off.
func (s *Service) add(hook *webhook) (err error) {
	if err := hook.endpoint.Check(hook.source); err != nil || hook.endpoint.Listen == "" {
		return err
	}
	load := func() (credentials, error) { return hook.endpoint.load(hook.source) }
	hook.credentials, err = reload.Every(rereadAfter, load, func(err error) {
		s.complaints.Warn().Err(err).Msg("keeping the webhook's earlier credentials")
	})
	hook.turns = make(chan struct{}, largeCallsAtOnce)
	s.webhooks = append(s.webhooks, hook)
	// The alert on a webhook that is never called needs the zero.
	s.calls.WithLabelValues(string(hook.source), "accepted")
	return err
}

// Ready returns why actors cannot be stored yet, or nil.
func (s *Service) Ready() error {
	if s.stream.Load() == nil {
		return errStarting
	}
	return nil
}

// Run serves until ctx ends. It listens at once, so that admission is answered even while NATS is away.
func (s *Service) Run(ctx context.Context) error {
	var listeners []net.Listener
	for _, hook := range s.webhooks {
		listener, err := hook.listen(ctx)
		if err != nil {
			return err
		}
		defer listener.Close()
		listeners = append(listeners, listener)
		s.config.Logger.Info().Stringer("address", listener.Addr()).Msgf("serving /%s", hook.source)
	}
	group, ctx := errgroup.WithContext(ctx)
	for i, hook := range s.webhooks {
		mux := http.NewServeMux()
		mux.HandleFunc("POST /"+string(hook.source), func(w http.ResponseWriter, r *http.Request) { s.answer(hook, w, r) })
		group.Go(func() error { return probes.Serve(ctx, listeners[i], mux) })
	}
	for ctx.Err() == nil {
		if err := s.upkeep(ctx); err != nil && ctx.Err() == nil && s.config.JetStream.Conn().IsConnected() {
			s.complaints.Warn().Err(err).Msg("the webhooks cannot use the log; still trying")
		}
		wake.Sleep(ctx, upkeepEvery, nil)
	}
	return group.Wait()
}

func (s *Service) answer(hook *webhook, w http.ResponseWriter, r *http.Request) {
	sent := r.Body
	refuse := func(status int, result string, err error) {
		// A caller that is still sending would get a reset instead of the answer.
		if r.Header.Get("Expect") == "" {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(drainTimeout))
			_, _ = io.Copy(io.Discard, sent)
		}
		s.calls.WithLabelValues(string(hook.source), result).Inc()
		s.complaints.Warn().Err(err).Str("caller", r.RemoteAddr).Msgf("refused a call to /%s", hook.source)
		http.Error(w, err.Error(), status)
	}
	if err := hook.admit(r); err != nil {
		refuse(http.StatusUnauthorized, "unauthorized", err)
		return
	}
	var err error = &http.MaxBytesError{Limit: hook.maxBody}
	if r.ContentLength <= hook.maxBody {
		if r.ContentLength < 0 || r.ContentLength > smallCall {
			select {
			case hook.turns <- struct{}{}:
				defer func() { <-hook.turns }()
			case <-r.Context().Done():
				return
			}
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(readTimeout))
		r.Body = http.MaxBytesReader(w, r.Body, hook.maxBody)
		err = hook.serve(w, r)
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		refuse(http.StatusRequestEntityTooLarge, "oversized", fmt.Errorf(
			"the body is over %d MiB; for audit batches, give the API server --audit-webhook-truncate-enabled", hook.maxBody>>20))
	case err != nil:
		refuse(http.StatusBadRequest, "malformed", err)
	default:
		hook.lastCall.Store(time.Now().UnixNano())
		s.calls.WithLabelValues(string(hook.source), "accepted").Inc()
	}
}

// take stores the claims that are about recorded objects.
func (s *Service) take(ctx context.Context, source record.Source, claims []claim) error {
	stream := s.stream.Load()
	var err error
	switch {
	case len(claims) == 0:
		return nil
	case stream == nil:
		err = errStarting
	case source == record.FromAudit:
		// An acknowledged batch never comes again, so it is not judged by a stale scope.
		err = s.scope.refresh(ctx, stream)
	}
	if err == nil {
		claims = s.sift(claims)
		err = s.write(ctx, stream, claims)
	}
	if err != nil {
		s.outcomes.WithLabelValues(string(source), "failed").Add(float64(len(claims)))
		s.complaints.Warn().Err(err).Str("source", string(source)).Msg("cannot store who made a change")
	}
	return err
}

// sift returns the claims to store now, and sets aside those that may only be early.
func (s *Service) sift(claims []claim) []claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(claims, func(c claim) bool {
		if !s.scope.wantsKind(c) {
			return true
		}
		covered := s.scope.covers(c)
		if !covered && len(s.early) < maxEarly {
			s.early = append(s.early, earlyClaim{c, time.Now().Add(optInDelay)})
		}
		return !covered
	})
}

func (s *Service) write(ctx context.Context, stream *streams.Stream, claims []claim) (err error) {
	records := make([]record.Record, len(claims))
	for i, c := range claims {
		if records[i], err = c.record(s.config.Log); err != nil {
			return err
		}
	}
	if err := store(ctx, stream, records); err != nil {
		return err
	}
	for _, c := range claims {
		s.outcomes.WithLabelValues(string(c.actor.Source), "stored").Inc()
	}
	return nil
}

func (s *Service) upkeep(ctx context.Context) (err error) {
	stream := s.stream.Load()
	if stream == nil {
		if stream, err = streams.OpenLog(ctx, s.config.JetStream, s.config.Log); err != nil {
			return err
		}
	}
	if err := s.scope.refresh(ctx, stream); err != nil {
		return err
	}
	for _, hook := range s.webhooks {
		err = errors.Join(err, hook.report(ctx, stream, s.config.Log))
	}
	s.stream.Store(stream)
	return errors.Join(err, s.write(ctx, stream, s.ripe()))
}

// ripe takes out the early claims whose namespace is recorded by now, and forgets the expired.
func (s *Service) ripe() (claims []claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.early = slices.DeleteFunc(s.early, func(e earlyClaim) bool {
		covered := s.scope.covers(e.claim)
		if covered && s.scope.wantsKind(e.claim) {
			claims = append(claims, e.claim)
		}
		return covered || now.After(e.expires)
	})
	return claims
}

// report tells readers that the webhook is up: regularly, and at its first call.
func (w *webhook) report(ctx context.Context, stream *streams.Stream, log subjects.Log) error {
	now, lastCall := time.Now(), w.lastCall.Load()
	called := lastCall != 0
	if now.Sub(w.announced) < announceEvery && called == w.announcedCall {
		return nil
	}
	state := record.SourceState{Source: w.source, Expires: now.Add(3 * announceEvery).UTC()}
	if called {
		state.LastCall = time.Unix(0, lastCall).UTC()
	}
	if err := announce(ctx, stream, log, state); err != nil {
		return err
	}
	w.announced, w.announcedCall = now, called
	return nil
}
