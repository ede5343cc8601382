package streams

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("want an error with %q, got %v", text, err)
		}
	}
}

func infoOf(t *testing.T, js jetstream.JetStream, name string) *jetstream.StreamInfo {
	t.Helper()
	stream, err := js.Stream(t.Context(), name)
	testenv.Must(t, err)
	return stream.CachedInfo()
}

// createLog makes a log with one message, and with settings that edit may spoil.
func createLog(t *testing.T, js jetstream.JetStream, limits Limits, edit func(*jetstream.StreamConfig)) subjects.Log {
	t.Helper()
	log := subjects.Log(testenv.UniqueName("log"))
	config := logConfig(log, limits)
	edit(&config)
	stream, err := js.CreateStream(t.Context(), config)
	testenv.Must(t, err)
	// A plain publish also suits a stream that acknowledges nothing.
	testenv.Must(t, js.Conn().Publish(log.Heartbeat(), []byte("evidence")))
	testenv.Eventually(t, func() error {
		info, err := stream.Info(t.Context())
		if err == nil && info.State.LastSeq == 0 {
			return errors.New("not stored yet")
		}
		return err
	})
	return log
}

func TestBadSettingsAreRefusedAndSetupCorrectsThem(t *testing.T) {
	t.Parallel()
	js := testenv.NewNATS(t).Connect(t)
	for fault, edit := range map[string]func(*jetstream.StreamConfig){
		"discards old records": func(c *jetstream.StreamConfig) { c.Discard = jetstream.DiscardOld },
		"per subject":          func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 5 },
		"deleting":             func(c *jetstream.StreamConfig) { c.DenyDelete = false },
		"roll-ups":             func(c *jetstream.StreamConfig) { c.DenyPurge, c.AllowRollup = false, true },
		"acknowledges nothing": func(c *jetstream.StreamConfig) { c.NoAck = true },
		"max age":              func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"consumers have read":  func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"another stream":       func(c *jetstream.StreamConfig) { c.Sources = []*jetstream.StreamSource{{Name: "OTHER"}} },
		"does not listen": func(c *jetstream.StreamConfig) {
			c.Subjects = []string{strings.TrimSuffix(c.Subjects[0], ">") + "_heartbeat.>"}
		},
	} {
		t.Run(fault, func(t *testing.T) {
			log := createLog(t, js, Limits{}, edit)
			before := infoOf(t, js, log.Stream())
			_, err := OpenLog(t.Context(), js, log)
			wantError(t, err, fault, "decklog setup")
			if !reflect.DeepEqual(before.Config, infoOf(t, js, log.Stream()).Config) {
				t.Fatal("a service changed the stream")
			}
			_, err = Setup(t.Context(), js, string(log), Changes{})
			testenv.Must(t, err)
			stream, err := OpenLog(t.Context(), js, log)
			testenv.Must(t, err)
			if left := stream.CachedInfo().State.Msgs; left != before.State.Msgs {
				t.Fatalf("%d of %d messages are left", left, before.State.Msgs)
			}
		})
	}
}

func TestStreamsBeyondRepairAreLeftAlone(t *testing.T) {
	t.Parallel()
	js := testenv.NewNATS(t).Connect(t)
	for fault, edit := range map[string]func(*jetstream.StreamConfig){
		"kept in memory":          func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"work queue":              func(c *jetstream.StreamConfig) { c.Retention = jetstream.WorkQueuePolicy },
		"their own expiry":        func(c *jetstream.StreamConfig) { c.AllowMsgTTL = true },
		"before it writes":        func(c *jetstream.StreamConfig) { c.PersistMode = jetstream.AsyncPersistMode },
		"decklog did not make it": func(c *jetstream.StreamConfig) { c.Metadata = nil },
		"upgrade decklog": func(c *jetstream.StreamConfig) {
			c.Metadata = record.StreamMetadata{Format: record.Format + 1}.Encode()
		},
	} {
		t.Run(fault, func(t *testing.T) {
			log := createLog(t, js, Limits{}, edit)
			before := infoOf(t, js, log.Stream())
			_, openErr := OpenLog(t.Context(), js, log)
			_, setupErr := Setup(t.Context(), js, string(log), Changes{Retention: new(time.Hour), Shorten: true})
			for _, err := range []error{openErr, setupErr} {
				if wantError(t, err, fault); strings.Contains(err.Error(), "decklog setup") {
					t.Fatalf("the remedy cannot work: %v", err)
				}
			}
			if after := infoOf(t, js, log.Stream()); !reflect.DeepEqual(before.Config, after.Config) || after.State.Msgs != 1 {
				t.Fatalf("the stream was changed: %+v", after)
			}
		})
	}
}

func TestSetupDoesNotUndoALongerMaxAgeUnasked(t *testing.T) {
	t.Parallel()
	js := testenv.NewNATS(t).Connect(t)
	log := createLog(t, js, Limits{Retention: time.Hour}, func(c *jetstream.StreamConfig) {
		c.MaxAge, c.MaxConsumers, c.Metadata["team"] = 0, 77, "audit"
	})
	_, err := Setup(t.Context(), js, string(log), Changes{})
	wantError(t, err, "--shorten-retention")
	_, err = Setup(t.Context(), js, string(log), Changes{Retention: new(time.Duration(0))})
	testenv.Must(t, err)
	if config := infoOf(t, js, log.Stream()).Config; config.MaxAge != 0 || config.MaxConsumers != 77 || config.Metadata["team"] != "audit" {
		t.Fatalf("the operator's own settings were lost: %+v", config)
	}
}

func TestAChangeOfRetentionNotesFromWhenStateIsExact(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		before, after, age time.Duration
		first              uint64
		noted, want        time.Time
	}{
		"unchanged":               {before: 30 * day, after: 30 * day, age: 45 * day, first: 9, noted: now.Add(-day), want: now.Add(-day)},
		"set on a young log":      {after: 30 * day, age: 14 * day, first: 1},
		"set on an old log":       {after: 30 * day, age: 16 * day, first: 1, want: now},
		"longer before expiry":    {before: 30 * day, after: 60 * day, age: 40 * day, first: 1},
		"lifted after expiry":     {before: 30 * day, age: 45 * day, first: 9, want: now.Add(-30 * day)},
		"longer after shortening": {before: 30 * day, after: 60 * day, age: 45 * day, first: 9, noted: now.Add(-day), want: now.Add(-day)},
	} {
		before := record.StreamMetadata{Format: record.Format, Retention: c.before, ExactFrom: c.noted}
		existing := &jetstream.StreamInfo{
			TimeStamp: now, Config: jetstream.StreamConfig{MaxAge: before.MaxAge(), Metadata: before.Encode()},
			State: jetstream.StreamState{Msgs: 1, FirstSeq: c.first, FirstTime: now.Add(-c.age)},
		}
		if got := exactFrom(existing, record.StreamMetadata{Retention: c.after}.MaxAge()); !got.Equal(c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestWritesSayWhyTheyFail(t *testing.T) {
	t.Parallel()
	js := testenv.NewNATS(t).Connect(t)
	log := createLog(t, js, Limits{MaxBytes: 4096}, func(c *jetstream.StreamConfig) { c.MaxMsgSize = 3000 })
	stream, err := OpenLog(t.Context(), js, log)
	testenv.Must(t, err)
	for i, step := range []struct {
		size     int
		expected uint64
		want     error
	}{{10, 0, ErrMoved}, {2500, 1, nil}, {2500, 2, ErrFull}, {3001, 2, ErrTooLarge}, {2 << 20, 2, ErrTooLarge}} {
		msg := &nats.Msg{Subject: log.Heartbeat(), Data: make([]byte, step.size)}
		if _, err := stream.AppendMsg(t.Context(), msg, step.expected); !errors.Is(err, step.want) {
			t.Fatalf("write %d: got %v, want %v", i, err, step.want)
		}
	}
	if state := infoOf(t, js, log.Stream()).State; state.FirstSeq != 1 || state.Msgs != 2 {
		t.Fatalf("a full stream dropped evidence: %+v", state)
	}
}

func TestSetupChangesReplicas(t *testing.T) {
	t.Parallel()
	js := testenv.NewNATSCluster(t, 3)[0].Connect(t)
	for _, changes := range []Changes{{}, {Replicas: new(3)}, {MaxBytes: new(int64(1 << 20))}} {
		// A young cluster may still be electing.
		testenv.Eventually(t, func() error { _, err := Setup(t.Context(), js, "prod", changes); return err })
	}
	for _, name := range []string{subjects.Log("prod").Stream(), subjects.Sync("prod").Stream(), "KV_" + leaseBucket("prod")} {
		testenv.Eventually(t, func() error {
			stream, err := js.Stream(t.Context(), name)
			if err == nil && stream.CachedInfo().Config.Replicas != 3 {
				t.Fatalf("%s has %d replicas", name, stream.CachedInfo().Config.Replicas)
			}
			return err
		})
	}
}
