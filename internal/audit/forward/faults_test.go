package forward

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
)

var seed = flag.Uint64("seed", 1, "seed of the faults that meet the forwarder")

// TestRandomFaultsLoseAndReorderNothing kills the forwarder and NATS, and has the receiver hang, fail and
// refuse. Each restart has other settings. A name that starts with one request in flight has another kind of consumer.
func TestRandomFaultsLoseAndReorderNothing(t *testing.T) {
	t.Parallel()
	for i, first := range [][]string{{"--batch", "8", "--parallel", "4"}, nil} {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			t.Parallel()
			runFaults(t, rand.New(rand.NewPCG(*seed, uint64(i))), first)
		})
	}
}

func runFaults(t *testing.T, random *rand.Rand, settings []string) {
	const objects, rounds, perRound = 25, 6, 120
	f, to := newFixture(t), newEndpoint(t, httptest.NewServer)
	var (
		mu      sync.Mutex
		chance  = rand.New(rand.NewPCG(random.Uint64(), 0))
		poison  = map[uint64]bool{}
		refused []uint64
		// want has each object's sequences, less those that the receiver refuses.
		want = map[string][]uint64{}
	)
	to.answerWith(func(ctx context.Context, e received, _ http.Header) int {
		sequence, _ := strconv.ParseUint(e.Sequence, 10, 64)
		mu.Lock()
		refuse, luck := poison[sequence], chance.IntN(200)
		mu.Unlock()
		switch {
		case refuse:
			return http.StatusUnprocessableEntity
		case luck == 0:
			<-ctx.Done()
			return http.StatusGatewayTimeout
		case luck < 4:
			return http.StatusServiceUnavailable
		}
		time.Sleep(time.Duration(luck%3) * time.Millisecond) // Requests overtake each other.
		return http.StatusOK
	})
	write := func(object int) {
		mu.Lock()
		defer mu.Unlock()
		sequence, subject := f.change(record.Updated, fmt.Sprint("shop/", object)), fmt.Sprint("shop/configmaps/", object)
		if poison[sequence] = random.IntN(50) == 0; poison[sequence] {
			refused = append(refused, sequence)
		} else {
			want[subject] = append(want[subject], sequence)
		}
	}
	start := func() *testenv.Process {
		process, _ := f.start(to, append(settings, "--timeout", "400ms")...)
		return process
	}
	for object := range objects {
		write(object)
	}
	process := start()
	process.AwaitOutput(t, "sending the current state")
	for round := range rounds {
		for range perRound {
			write(random.IntN(objects))
		}
		// The fault comes partway through what was just written.
		reached := fmt.Sprintf("%020d", f.written-20-uint64(random.IntN(perRound-20)))
		testenv.Eventually(t, func() error {
			if !slices.ContainsFunc(to.events(), func(e received) bool { return e.Sequence >= reached }) {
				return fmt.Errorf("record %s has not arrived", reached)
			}
			return nil
		})
		if round == rounds/2 {
			f.nats.Kill()
			f.nats.Start(t)
			testenv.Eventually(t, func() error { return f.js.Conn().FlushTimeout(time.Second) })
			continue
		}
		process.Kill()
		settings = []string{"--batch", strconv.Itoa(1 + random.IntN(20)), "--parallel", strconv.Itoa(1 + random.IntN(6))}
		if round == 1 {
			settings = nil
		}
		process = start()
	}

	testenv.Eventually(t, func() error { return checkOrder(t, to.events(), want) })
	f.awaitSetAside(refused...)
	testenv.Eventually(t, func() error {
		info, err := f.notes().reader.ConsumerInfo(t.Context(), "siem")
		if err == nil && info.NumAckPending+int(info.NumPending) > 0 {
			err = fmt.Errorf("%d records are not acknowledged", info.NumAckPending)
		}
		return err
	})
	testenv.Must(t, checkOrder(t, to.events(), want))
	t.Logf("%d records, %d refused, %d arrivals", f.written, len(refused), len(to.events()))
}

// checkOrder allows an object's records to start again from an earlier one, but never
// to skip one. It returns an error unless each object has ended on its last record.
func checkOrder(t *testing.T, events []received, want map[string][]uint64) error {
	t.Helper()
	next := map[string]int{}
	for _, e := range events {
		sequence, _ := strconv.ParseUint(e.Sequence, 10, 64)
		at := slices.Index(want[e.Subject], sequence)
		if at < 0 || at > next[e.Subject] {
			t.Fatalf("%s: record %d came after only %v of %v", e.Subject, sequence, want[e.Subject][:next[e.Subject]], want[e.Subject])
		}
		next[e.Subject] = at + 1
	}
	for subject, sequences := range want {
		if next[subject] != len(sequences) {
			return fmt.Errorf("%s lacks the records %v", subject, sequences[next[subject]:])
		}
	}
	return nil
}
