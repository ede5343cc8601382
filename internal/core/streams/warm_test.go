package streams_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/subjects"
)

// blocks and perBlock describe a log whose messages fill the server's blocks of 8 MB exactly.
const blocks, perBlock = 12, 16

// A call that meets many cold blocks holds up appends, so each block must have been asked for by itself beforehand.
func TestBlocksAreWarmedBeforeAConsumerSearchesThem(t *testing.T) {
	t.Parallel()
	server, log := testenv.NewNATS(t), subjects.Log("test")
	writer, err := streams.OpenLog(t.Context(), server.Connect(t), log)
	testenv.Must(t, err)
	const last = blocks * perBlock
	rare, body := []uint64{20, 100, 180}, make([]byte, 8<<20/perBlock-2000)
	var all []uint64
	var middle time.Time
	for sequence := uint64(1); sequence <= last; sequence++ {
		subject := "decklog.log.test.busy.core.pods.p" + strconv.FormatUint(sequence, 10)
		if slices.Contains(rare, sequence) {
			subject = "decklog.log.test.quiet.core.pods.rare"
		}
		if all = append(all, sequence); sequence == 90 {
			middle = time.Now()
		}
		_, err := writer.Publish(t.Context(), &nats.Msg{Subject: subject, Data: body})
		testenv.Must(t, err)
	}
	quiet, spy := log.Namespace("quiet"), server.Connect(t).Conn()
	requests, err := spy.SubscribeSync("$JS.API.>")
	testenv.Must(t, errors.Join(err, spy.Flush()))

	for _, c := range []struct {
		name   string
		filter string
		scan   streams.Scan
		want   []uint64
		// The blocks of the sequences from and to are warm by the time of the request before, and no others.
		before   string
		from, to uint64
	}{
		// The block of the last match is unpacked by the request that finds it.
		{"rare messages", quiet, streams.Scan{}, rare, "CONSUMER.MSG.NEXT", 20, 176},
		{"a subject whose messages name no others", "decklog.log.test.quiet.core.pods.rare", streams.Scan{}, rare, "CONSUMER.MSG.NEXT", 20, 176},
		{"from the middle", quiet, streams.Scan{From: 90}, rare[1:], "CONSUMER.CREATE", 20, last},
		{"from a time", quiet, streams.Scan{StoredSince: middle}, rare[1:], "CONSUMER.CREATE", 20, last},
		{"from late on", quiet, streams.Scan{From: 140}, rare[2:], "CONSUMER.CREATE", 140, last},
		{"many last messages", "decklog.log.test.*.*.*.*", streams.Scan{Latest: true},
			slices.Concat(all[:19], all[20:99], all[100:]), "CONSUMER.CREATE", 1, last},
		{"one last message", quiet, streams.Scan{Latest: true}, rare[2:], "CONSUMER.MSG.NEXT", 0, 0},
		{"most messages", "decklog.log.test.*.*.*.*", streams.Scan{}, all, "CONSUMER.MSG.NEXT", 0, 0},
		{"everything from the middle", log.All(), streams.Scan{From: 90, To: last, Follow: true}, all[89:], "CONSUMER.MSG.NEXT", 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			reader := streams.Reader{JetStream: server.Connect(t), Stream: log.Stream(), Timeout: testenv.Patience}
			c.scan.Filters, c.scan.HeadersOnly = []string{c.filter}, true
			read := func() []uint64 {
				var got []uint64
				for m, err := range reader.Scan(t.Context(), c.scan) {
					testenv.Must(t, err)
					got = append(got, m.Sequence)
				}
				if !slices.Equal(got, c.want) {
					t.Errorf("read %v, want %v", got, c.want)
				}
				testenv.Must(t, spy.Flush())
				return warmedBlocks(t, requests, c.before)
			}
			var want []uint64
			for block := (c.from + perBlock - 1) / perBlock; c.to > 0 && block <= (c.to+perBlock-1)/perBlock; block++ {
				want = append(want, block)
			}
			if got := read(); !slices.Equal(got, want) {
				t.Errorf("warmed the blocks %v, want %v", got, want)
			}
			if again := read(); len(again) > 0 {
				t.Errorf("warmed the blocks %v again", again)
			}
		})
	}

	t.Run("a few last messages are asked for one by one", func(t *testing.T) {
		heads := []string{log.Recording("a"), log.Recording("b"), log.Recording("c")}
		for _, subject := range heads {
			_, err := writer.Publish(t.Context(), &nats.Msg{Subject: subject})
			testenv.Must(t, err)
		}
		scan := streams.Scan{Filters: []string{log.Section(subjects.Recordings)}, Latest: true}
		testenv.Must(t, writer.Read(t.Context(), scan, func(streams.Message) bool { return true }))
		testenv.Must(t, spy.Flush())
		var asked string
		for msg, err := range requests.Msgs() {
			if testenv.Must(t, err); strings.Contains(msg.Subject, "CONSUMER.CREATE") {
				break
			}
			asked += string(msg.Data)
		}
		missing := slices.ContainsFunc(heads, func(subject string) bool { return !strings.Contains(asked, subject) })
		if missing || strings.Contains(asked, "decklog.absent") {
			t.Errorf("before the consumer came the requests %s", asked)
		}
	})
}

// warmedBlocks takes all the requests that have come, and returns the blocks, from 1 up, that were warmed
// before the first request to api that is not for a consumer without a filter.
func warmedBlocks(t *testing.T, requests *nats.Subscription, api string) (warmed []uint64) {
	late := false
	for pending, _, _ := requests.Pending(); pending > 0; pending-- {
		msg, err := requests.NextMsg(testenv.Patience)
		testenv.Must(t, err)
		unfiltered := strings.Contains(msg.Subject, "CREATE") && !strings.Contains(msg.Subject, ".decklog.log.")
		late = late || strings.Contains(msg.Subject, api) && !unfiltered
		var request struct {
			Sequence uint64 `json:"seq"`
			Subject  string `json:"next_by_subj"`
		}
		if !late && json.Unmarshal(msg.Data, &request) == nil && request.Subject == "decklog.absent" {
			warmed = append(warmed, (request.Sequence+perBlock-1)/perBlock)
		}
	}
	slices.Sort(warmed)
	return slices.Compact(warmed)
}
