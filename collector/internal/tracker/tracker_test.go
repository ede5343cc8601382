package tracker_test

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/decklog/decklog/internal/test/testenv"
)

var (
	faultCount = flag.Int("faults", 10_000, "number of faults to simulate")
	firstSeed  = flag.Int("seed", 1, "seed of the first simulation")
	trace      = flag.Bool("steps", false, "print every input and action of the scripts in testdata")
)

const faultsPerSeed = 10

func TestScripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			script, err := os.ReadFile(file)
			testenv.Must(t, err)
			s := newSimulation()
			if *trace {
				s.trace = func(line string) { t.Log(line) }
			}
			_, err = s.run(string(script))
			testenv.Must(t, err)
		})
	}
}

func TestRandomFaults(t *testing.T) {
	var total tally
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+*faultCount/faultsPerSeed && failures < 3; seed++ {
		script := randomScript(seed, faultsPerSeed)
		count, err := newSimulation().run(script)
		if err != nil {
			script, err = shorten(script)
			t.Errorf("%v\nSave this script in testdata, and run it with -steps:\n%s", err, script)
			failures++
		}
		total.recorded, total.inGaps = total.recorded+count.recorded, total.inGaps+count.inGaps
		total.answers += count.answers
	}
	if total.recorded == 0 || total.answers == 0 {
		t.Error("no change was recorded, or no answer came without a warning")
	}
	t.Logf("%d faults: %d changes recorded once, %d inside gaps; %d answers without a warning",
		*faultCount, total.recorded, total.inGaps, total.answers)
}

// shorten drops each line that a script can fail without, apart from those that set the scene.
func shorten(script string) (shortest string, failure error) {
	lines := strings.Split(script, "\n")
	first := slices.Index(lines, "wait 10s") + 1
	_, failure = newSimulation().run(script)
	for shortened := !errors.Is(failure, errBusyLoop); shortened; {
		shortened = false
		for i := len(lines) - 1; i >= first; i-- {
			fewer := slices.Delete(slices.Clone(lines), i, i+1)
			if _, err := newSimulation().run(strings.Join(fewer, "\n")); err != nil {
				lines, failure, shortened = fewer, err, true
			}
		}
	}
	return strings.Join(lines, "\n"), failure
}

func TestTheCheckerMissesNoSafeguard(t *testing.T) {
	for _, missing := range []safeguard{theExpectedSequence, theWaitForAcknowledgements, theForgetting, theGap, theNewEpoch} {
		var failure error
		for seed := 1; seed <= 1000 && failure == nil; seed++ {
			s := newSimulation()
			s.without = missing
			_, failure = s.run(randomScript(seed, faultsPerSeed))
		}
		if failure == nil {
			t.Errorf("nothing goes wrong without %s", missing)
		}
	}
}
