package ui

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/decklog/decklog/record"
)

// podStatus is that of a Pod whose container was killed for lack of memory before each restart.
func podStatus(restarts int, backingOff bool) string {
	state, last := `{"running":{}}`, `{}`
	if backingOff {
		state = `{"waiting":{"reason":"CrashLoopBackOff"}}`
	}
	if restarts > 0 {
		last = `{"terminated":{"exitCode":137,"reason":"OOMKilled"}}`
	}
	const status = `"status":{"phase":"Running","containerStatuses":[{"name":"app","restartCount":%d,"state":%s,"lastState":%s}]}`
	return fmt.Sprintf(status, restarts, state, last)
}

func TestAnOpenTimelineGetsUsersThatComeLate(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	settings := thing{namespace: "shop", kind: "ConfigMap", name: "settings"}
	f.write(record.Created, settings, "")
	f.stored()
	feed := f.follow("shop", "")
	says := func(story string) func() bool {
		return func() bool { return slices.Equal(feed.story(), []string{story}) }
	}
	f.credit(settings, record.Created, "alice")
	feed.until(says("1 settings alice"))

	t.Log("a second claim, stored while the page was away, takes the name back")
	feed.body.Close()
	f.credit(settings, record.Created, "bob")
	f.stored()
	resumed := f.follow("shop", feed.Resume)
	resumed.until(func() bool { return len(resumed.Credits) > 0 })
	if who := resumed.Authors[resumed.Credits[1]]; resumed.Credits[0] != 1 || who.User != "" {
		t.Errorf("the credits are %v, of %+v", resumed.Credits, resumed.Authors)
	}
}

func TestTraitsTellStatusAndTroubleFromOtherChanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	pod := thing{namespace: "shop", kind: "Pod", name: "web"}
	f.write(record.Created, pod, `"spec":{"n":1},`+podStatus(0, false))
	f.write(record.Updated, pod, `"spec":{"n":1},`+podStatus(2, true))
	f.write(record.Updated, pod, `"spec":{"n":2},`+podStatus(2, true))
	f.stored()
	feed := f.follow("shop", "")
	f.write(record.Updated, pod, `"spec":{"n":"redacted:"},`+podStatus(3, false))
	digests, troubles := map[int64]int64{}, map[int64]trouble{}
	feed.until(func() bool { return len(feed.Traits) >= 4*3 })
	for traits := range slices.Chunk(feed.Traits, 3) {
		if digests[traits[0]] = traits[1]; traits[2] >= 0 {
			troubles[traits[0]] = feed.Troubles[traits[2]]
		}
	}
	if digests[1] == 0 || digests[1] != digests[2] || digests[2] == digests[3] || digests[4] != 0 {
		t.Errorf("the digests are %v", digests)
	}
	looping := trouble{Now: "CrashLoopBackOff", Earlier: "OOMKilled", Restarts: 2}
	if want := (map[int64]trouble{2: looping, 3: looping, 4: {Earlier: "OOMKilled", Restarts: 3}}); !maps.Equal(troubles, want) {
		t.Errorf("the troubles are %+v, want %+v", troubles, want)
	}
}

func TestATimelineIsSilentWhileNATSHangs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	feed := f.follow("shop", "")
	f.awaitConsumers(4)
	f.nats.Signal(syscall.SIGSTOP)
	stopped, resumed := time.Now(), make(chan time.Time, 1)
	time.AfterFunc(2*keepAlive, func() {
		resumed <- time.Now()
		f.nats.Signal(syscall.SIGCONT)
	})
	// A line may have been on its way.
	var line batch
	for line.Now < stopped.Add(keepAlive/2).UnixMilli() {
		if err := feed.lines.Decode(&line); err != nil {
			t.Fatal(err)
		}
	}
	if at := <-resumed; line.Now < at.UnixMilli() && line.Error == "" {
		t.Errorf("the timeline claimed to be live %s after NATS stopped", time.UnixMilli(line.Now).Sub(stopped))
	}
}
