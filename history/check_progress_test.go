package history_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// story is a log in which shop is recorded, judged as of its writer's clock.
type story struct {
	*fixture
	t *testing.T
}

func newStory(t *testing.T) story {
	t.Parallel()
	f := newFixture(t)
	f.log.Source = f.AsOf(f.log.Source)
	f.Start("shop")
	f.Put(record.Snapshot, "shop/configmaps/a", "")
	f.Watch("configmaps", "pods")
	return story{f, t}
}

// wait lets time pass, and returns its middle.
func (s story) wait(length time.Duration) history.Moment {
	s.Now = s.Now.Add(length)
	return history.Moment{Time: s.Now.Add(-length / 2)}
}

func inShop(selection string) history.Query {
	kind, name, _ := strings.Cut(selection, "/")
	return history.Query{Namespace: "shop", Kinds: kinds(strings.Fields(kind)...), Name: name}
}

// want takes the causes, and after a colon a part of the first text.
func (s story) want(want string, warnings []history.Warning, err error) {
	s.t.Helper()
	wantCauses, text, _ := strings.Cut(want, ": ")
	if causes(warnings, err) != wantCauses || text != "" && !strings.Contains(warnings[0].Text, text) {
		s.t.Errorf("got %+v, %v; want %q", warnings, err, want)
	}
}

func (s story) state(selection string, at history.Moment, want string) {
	s.t.Helper()
	warnings, err := s.log.CheckState(s.t.Context(), inShop(selection), at)
	s.want(want, warnings, err)
}

func (s story) changes(selection string, since, until history.Moment, want string) {
	s.t.Helper()
	q := inShop(selection)
	q.Since, q.Until = since, until
	warnings, err := s.log.Check(s.t.Context(), q)
	s.want(want, warnings, err)
}

var present history.Moment

func TestOnlyThePresentGetsAMargin(t *testing.T) {
	s := newStory(t)
	vouched := s.wait(time.Hour)
	s.Progress()
	recent := s.wait(time.Minute)
	s.state("", vouched, "")
	s.state("", present, "")
	s.state("", recent, "silent: no collector has confirmed")
	s.wait(20 * time.Second)
	s.state("", present, "silent: has been silent since")
	s.Alive("one")
	s.state("pods", present, "silent")
	s.Progress("pods")
	s.state("configmaps", present, "")
	s.state("", present, "not-covered: pods not covered since")
	s.Cover(record.Coverage{Kind: testlog.Kind("secrets"), State: record.Covered})
	s.state("secrets", vouched, "silent: no collector has confirmed yet that it has recorded secrets")
}

func TestAStoppingCollectorVouchesForNoBlindTime(t *testing.T) {
	s := newStory(t)
	seen := s.wait(time.Hour)
	s.Cursor("configmaps", "pods")
	blind := s.wait(20 * time.Second)
	s.Stop("configmaps", "pods")
	s.state("", seen, "")
	s.state("", blind, "silent: has stopped")
	s.state("", present, "silent")
}

func TestTheLastHeartbeatOfAnEarlierReleaseVouchesForNothing(t *testing.T) {
	t.Parallel()
	s := story{newFixture(t), t}
	s.log.Source = s.AsOf(s.log.Source)
	s.Namespace(record.Started, "shop")
	seen := s.wait(time.Hour)
	s.Note(s.Log.Heartbeat(), record.HeartbeatNote, record.Heartbeat{Collector: "one", Next: s.Now.Add(time.Minute)})
	s.state("", present, "")
	blind := s.wait(20 * time.Second)
	s.Note(s.Log.Heartbeat(), record.HeartbeatNote, record.Heartbeat{Collector: "one"})
	s.state("", seen, "")
	s.state("", blind, "silent")

	t.Log("after an upgrade, the new cursors vouch for the earlier time too")
	s.Watch("configmaps")
	s.Progress()
	s.changes("", seen, present, "")
}

func TestAKindThatMissedItsNamespacesDeletion(t *testing.T) {
	s := newStory(t)
	s.Cover(record.Coverage{Kind: testlog.Kind("configmaps"), State: record.Failing, Reason: "forbidden"})
	forbidden := s.Now
	s.Delete("shop")
	s.Cursor("pods")
	s.Progress("configmaps")
	s.state("pods", present, "")
	s.state("", present, "not-covered: forbidden")

	s.Cover(record.Coverage{Kind: testlog.Kind("configmaps"), State: record.Covered})
	s.Progress()
	s.state("", present, "not-covered: yet to catch up")
	gap := record.Interval{Kind: testlog.Kind("configmaps"), From: forbidden, To: s.Now}
	s.Note(s.Log.Gap(gap.Kind), record.Gap, gap)
	s.Cursor("configmaps")
	s.state("", present, "gap: lacks the deletion of shop/configmaps/a")

	deleted := s.Record(record.Deleted, "shop/configmaps/a", "")
	deleted.Inferred = true
	s.Store(deleted)
	after := s.wait(time.Hour)
	s.Outage(record.Gap, time.Minute, "pods")
	s.Cursor("pods")
	s.Progress()
	s.state("", present, "")
	s.changes("", after, present, "")
	wantRecords(t, "state", s.fixture.state(t, inShop(""), present))
}

func TestANamespaceIsNotVouchedForUntilEachKindHasListedIt(t *testing.T) {
	s := newStory(t)
	s.Start("bank")
	s.Cursor("pods")
	s.Progress()
	s.state("", present, "")
	warnings, err := s.log.CheckState(t.Context(), history.Query{Namespace: "bank"}, present)
	s.want("not-covered: configmaps not covered since", warnings, err)
}

func TestANamespaceThatIsMadeAgain(t *testing.T) {
	s := newStory(t)
	s.Put(record.Deleted, "shop/configmaps/a", "")
	s.Delete("shop")
	unmarked := s.wait(time.Hour)
	s.Start("shop")
	s.Delete("shop")
	absent := s.wait(time.Hour)
	born := s.Namespace(record.Started, "shop")
	s.Recording("shop", record.RecordingOn, born.Time.Add(-time.Second))
	s.Cursor("configmaps", "pods")
	s.state("", unmarked, "not-recorded: was not recorded from")
	s.state("", absent, "")
}

func TestOneOutageIsOneWarningAndOnlyWhereItMatters(t *testing.T) {
	s := newStory(t)
	before := s.wait(time.Hour)
	s.Cover(record.Coverage{Kind: testlog.Kind("pods"), State: record.Failing})
	from, to := s.Outage(record.Delayed, time.Hour, "pods")
	s.Cover(record.Coverage{Kind: testlog.Kind("pods"), State: record.Covered})
	s.Note(s.Log.Gap(testlog.Kind("configmaps")), record.Gap, record.Interval{From: from, To: to})
	s.Cursor("configmaps", "pods")
	s.Progress()
	inside := history.Moment{Time: from.Add(time.Minute)}
	s.changes("pods", before, present, "")
	s.changes("pods", before, inside, "delay")
	s.state("pods", inside, "delay")
	s.state("", inside, "gap: changes to configmaps may be missing, and changes to pods were seen late")
}

func TestAGapThatLacksOnlyShortLivedObjects(t *testing.T) {
	s := newStory(t)
	s.Put(record.Created, "shop/configmaps/doomed", "")
	before := s.wait(time.Hour)
	gap := record.Interval{Kind: testlog.Kind("configmaps"), From: s.Now, ShortLivedOnly: true}
	inside := s.wait(time.Hour)
	s.Put(record.Deleted, "shop/configmaps/doomed", "")
	gap.To = s.Now
	s.Note(s.Log.Gap(gap.Kind), record.Gap, gap)
	s.Cursor("configmaps")
	after := s.wait(time.Minute)
	s.Put(record.Deleted, "shop/configmaps/a", "")
	s.Progress()
	s.state("", after, "")
	s.state("", inside, "gap: only configmaps that were both created and deleted")
	s.changes("", before, present, "gap")
	s.changes("configmaps/a", before, present, "")
	s.changes("configmaps/doomed", before, present, "gap")
	s.changes("configmaps/never", before, present, "gap")
	warnings, err := s.log.CheckCompare(t.Context(), history.Query{Namespace: "shop", Since: before, Until: after})
	s.want("", warnings, err)
}

func TestAKindThatComesAndGoesIsNoWarning(t *testing.T) {
	s := newStory(t)
	before := s.wait(time.Hour)
	widgets := record.Coverage{Kind: testlog.Kind("widgets.a.io"), Custom: true, State: record.Covered}
	s.Cover(widgets)
	s.wait(time.Hour)
	s.Cursor("widgets.a.io")
	widgets.State = record.Removed
	s.Cover(widgets)
	s.wait(time.Hour)
	s.Progress("widgets.a.io")
	s.changes("widgets.a.io", before, present, "")
	s.changes("", before, present, "")
}

func TestAWrongClockIsWarnedOf(t *testing.T) {
	for text, offset := range map[string]time.Duration{"10m0s ahead of": 10 * time.Minute, "10m0s behind": -10 * time.Minute} {
		t.Run(text, func(t *testing.T) {
			t.Parallel()
			s := story{newFixture(t), t}
			s.Start("shop")
			s.Now = time.Now().Add(offset)
			s.Watch("configmaps")
			s.Now = time.Now().Add(offset)
			s.Progress()
			s.state("", present, "wrong-clock: "+text)
			s.state("", history.Moment{Time: time.Now().Add(-2 * time.Hour)}, "")

			t.Log("the warning stays for that time when the clock has been set")
			during := history.Moment{Time: time.Now()}
			s.Now = time.Now()
			s.Progress()
			s.state("", during, "wrong-clock")
		})
	}
}

func TestAUserIsNotClearedByChangesOfUnknownUsers(t *testing.T) {
	s := newStory(t)
	q := history.Query{Namespace: "shop", User: "bob"}
	warnings, err := s.log.Check(t.Context(), q)
	s.want("", warnings, err)
	s.Put(record.Updated, "shop/configmaps/a", "")
	warnings, err = s.log.Check(t.Context(), q)
	s.want("unknown-user: have no known user", warnings, err)
}

func TestARecentMomentIsConfirmedByTheLogAndNotByTheReply(t *testing.T) {
	t.Parallel()
	s := story{newFixture(t), t}
	s.Now = time.Now().Add(-20 * time.Second)
	s.Start("shop")
	s.Watch("configmaps")
	s.Progress()
	recent := history.Moment{Time: time.Now()}
	s.state("", recent, "silent: no collector has confirmed")

	collector := s.server.Connect(t).Conn()
	requests := make(chan *nats.Msg, 1)
	_, err := collector.ChanSubscribe(progress.RequestSubject(s.Log), requests)
	testenv.Must(t, err)
	testenv.Must(t, collector.Flush())
	s.state("", present, "")
	judged := make(chan struct{})
	go func() {
		defer close(judged)
		s.state("", recent, "")
	}()
	// One collector replies at once, and the one that owns the kind stores its note later.
	testenv.Must(t, (<-requests).Respond(nil))
	select {
	case <-judged:
		t.Fatal("the reply ended the wait")
	case <-time.After(time.Second):
	}
	s.Now = time.Now()
	s.Progress()
	<-judged
}
