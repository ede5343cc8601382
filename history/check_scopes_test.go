package history_test

import (
	"context"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/progress"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// described is a source whose Info a test has changed.
type described struct {
	history.Source
	change func(*history.Info)
}

func (d described) Info(ctx context.Context) (history.Info, error) {
	info, err := d.Source.Info(ctx)
	d.change(&info)
	return info, err
}

func (s story) check(q history.Query, want string) {
	s.t.Helper()
	warnings, err := s.log.Check(s.t.Context(), q)
	s.want(want, warnings, err)
}

func TestANamespaceThatIsBornRecordedTakesNothingFromTheOthers(t *testing.T) {
	early := history.Moment{Time: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)}
	s := newStory(t)
	before := s.wait(time.Hour)
	born := s.Namespace(record.Started, "preview")
	s.Recording("preview", record.RecordingOn, born.Time.Add(-time.Second))
	s.Cursor("configmaps", "pods")
	s.check(history.Query{Since: before}, "")
	s.check(history.Query{Since: before, Namespace: "preview"}, "not-recorded: began only at")
	s.check(history.Query{Since: before, Until: before, Namespace: "preview"}, "not-recorded: began only at")
	s.check(history.Query{Since: early, Until: early}, "not-recorded: namespace shop began only at")
	s.check(history.Query{Since: early}, "not-recorded: namespace shop began only at")

	s.Start("bank")
	s.Cursor("configmaps", "pods")
	s.check(history.Query{Since: before}, "not-recorded: namespace bank began only at")
}

func TestAStateLacksWhatWasNotListedYet(t *testing.T) {
	for name, first := range map[string]struct {
		recordType record.Type
		object     string
	}{
		"changed while opted out": {record.Snapshot, "a"},
		"updated before the list": {record.Updated, "b"},
		"deleted before the list": {record.Deleted, "b"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t)
			s.Recording("shop", record.RecordingDraining, time.Time{})
			s.Namespace(record.Stopped, "shop")
			s.Recording("shop", record.RecordingOff, time.Time{})
			s.wait(time.Hour)
			s.Start("shop")
			unlisted := s.wait(20 * time.Second)
			s.Put(first.recordType, "shop/configmaps/"+first.object, "")
			listed := s.wait(20 * time.Second)
			s.Put(record.Created, "shop/configmaps/new", "")
			s.Put(record.Updated, "shop/configmaps/new", "")
			s.Namespace(record.Updated, "shop")
			s.Cursor("configmaps", "pods")
			s.state("", unlisted, "not-recorded: still being listed")
			s.state("", listed, "")
		})
	}
}

func TestACursorThatWasGivenUpLetsNoHeartbeatVouch(t *testing.T) {
	s := newStory(t)
	s.Progress()
	blind := s.wait(40 * time.Second)
	s.Alive("one")
	released := record.Cursor{Kind: testlog.Kind("pods"), Seen: s.Now, Recordings: 100, Owner: progress.Nobody}
	s.Note(s.Log.Cursor(released.Kind, ""), record.CursorNote, released)
	s.state("configmaps pods", blind, "silent: changes to configmaps")
}

func TestTurningEventsOnOrOff(t *testing.T) {
	s := newStory(t)
	events := record.Coverage{Kind: testlog.Kind("events"), State: record.Excluded}
	s.Cover(events)
	gap := record.Interval{Kind: events.Kind, From: s.Now}
	before := s.wait(time.Hour)
	gap.To = s.Now
	s.Note(s.Log.Gap(gap.Kind), record.Gap, gap)
	s.Watch("events")
	s.Progress()
	s.changes("", before, present, "")
	s.changes("events", before, present, "gap not-covered")

	s.Cover(events)
	s.wait(time.Hour)
	s.Progress("events")
	s.changes("", before, present, "")
	s.state("", present, "not-covered: events not covered since")
}

func TestExcludingAKindThatNeverWorkedKeepsTheWarning(t *testing.T) {
	s := newStory(t)
	before := s.wait(time.Hour)
	widgets := record.Coverage{Kind: testlog.Kind("widgets.example.com"), State: record.Failing, Custom: true}
	s.Cover(widgets)
	failing := s.wait(time.Hour)
	widgets.State = record.Excluded
	s.Cover(widgets)
	s.Progress()
	s.state("", failing, "not-covered: widgets.example.com")
	s.state("", before, "")
}

func TestAClockThatRunsAheadCannotPostponeAnExclusion(t *testing.T) {
	s := newStory(t)
	secrets := record.Coverage{Kind: testlog.Kind("secrets"), State: record.Excluded}
	s.Note(s.Log.Coverage(secrets.Kind, ""), record.CoverageNote, progress.KindNote{Coverage: secrets, Since: time.Now().Add(time.Hour)})
	s.Progress()
	s.state("", present, "not-covered: secrets not covered since")
}

func TestAGroupThatStoresNothingMayFail(t *testing.T) {
	s := newStory(t)
	s.Cover(record.Coverage{Kind: testlog.Kind("*.metrics.k8s.io"), State: record.Failing})
	s.state("", present, "not-covered: metrics.k8s.io")
	s.Cover(record.Coverage{Kind: testlog.Kind("pods.metrics.k8s.io"), State: record.Excluded, Unwatchable: true})
	s.state("", present, "")
}

func TestAnExportIsJudgedWithinItsWindow(t *testing.T) {
	s := newStory(t)
	s.Outage(record.Gap, time.Minute, "pods")
	since := s.wait(time.Hour)
	s.Cursor("configmaps", "pods")
	s.check(history.Query{}, "gap")
	s.log.Source = described{s.log.Source, func(info *history.Info) { info.Since = since.Time }}
	s.check(history.Query{}, "")
	s.Outage(record.Gap, time.Minute, "pods")
	s.Cursor("configmaps", "pods")
	s.check(history.Query{}, "gap")
}

func TestAReaderWhoseClockIsBehindNoticesASilentCollector(t *testing.T) {
	t.Parallel()
	s := story{newFixture(t), t}
	s.Now = time.Now().Add(-20 * time.Second)
	s.Start("shop")
	s.Watch("configmaps")
	s.Progress()
	s.state("", present, "")
	s.log.Source = described{s.log.Source, func(info *history.Info) { info.ServerTime = info.ServerTime.Add(10 * time.Minute) }}
	s.state("", present, "silent: has been silent")
}
