package ui

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/record"
)

func TestMomentsAndBlame(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	web := thing{namespace: "shop", kind: "apps/Deployment", name: "web"}
	f.start("shop")
	created := f.write(record.Created, web, `"spec":{"image":"web:1","args":["a","b"]}`)
	f.credit(web, record.Created, "alice")
	f.at = f.at.Add(time.Minute)
	between := f.at.UTC()
	f.at = f.at.Add(time.Minute)
	updated := f.write(record.Updated, web, `"spec":{"image":"web:2","args":["a","b"]}`)
	f.credit(web, record.Updated, "bob")
	deleted := f.write(record.Deleted, web, `"spec":{"image":"web:2","args":["a","b"]}`)
	foreign := f.write(record.Created, thing{namespace: "bank", kind: "Pod", name: "vault"}, "")
	f.stored()

	t.Run("moments in the wrong order are refused, whatever their forms", func(t *testing.T) {
		at := between.Format(time.RFC3339Nano)
		for query, want := range map[string]int{
			fmt.Sprintf("since=seq:%d&until=%s", updated, at):          http.StatusBadRequest,
			fmt.Sprintf("since=%s&until=seq:%d", at, created):          http.StatusBadRequest,
			fmt.Sprintf("since=seq:%d&until=seq:%d", updated, created): http.StatusBadRequest,
			fmt.Sprintf("since=seq:%d&until=%s", created, at):          http.StatusOK,
			fmt.Sprintf("since=%s&until=seq:%d", at, updated):          http.StatusOK,
		} {
			if got := f.call(t.Context(), "api/compare?namespace=shop&"+query, nil).StatusCode; got != want {
				t.Errorf("%s: status %d, want %d", query, got, want)
			}
		}
	})
	t.Run("a removed object leads to its deletion", func(t *testing.T) {
		got := get[listing](f, "compare?namespace=shop&since=seq:%d", created)
		if expectRows(t, got, "web removed"); got.Objects[0].Sequence != deleted {
			t.Errorf("got %+v, want the sequence %d", got.Objects[0], deleted)
		}
	})
	t.Run("an answer gives its moments in UTC", func(t *testing.T) {
		got := get[listing](f, "compare?namespace=shop&since=%s", between.Format("2006-01-02T15:04:05"))
		until, err := time.Parse(time.RFC3339Nano, got.Until)
		if got.Since != between.Format(time.RFC3339) || err != nil || until.Before(f.at) {
			t.Errorf("the answer is from %q to %q", got.Since, got.Until)
		}
	})
	t.Run("blame is of the manifest at that record", func(t *testing.T) {
		for sequence, want := range map[uint64]string{
			created: "alice  args:\n  - a\n  - b\nalice  image: web:1\n",
			updated: "alice  args:\n  - a\n  - b\nbob  image: web:2\n\"web:1\"",
			deleted: "alice  args:\n  - a\n  - b\nbob  image: web:2\n\"web:1\"",
		} {
			answer := get[blamedManifest](f, "blame?namespace=shop&sequence=%d", sequence)
			lines, got := strings.SplitAfter(answer.Manifest, "\n"), ""
			for _, field := range answer.Fields {
				got += answer.Changes[field.Sequence].User + strings.Join(lines[field.First-1:field.Last], "") + field.Before
			}
			if !strings.HasSuffix(got, want) {
				t.Errorf("record %d has the blame\n%s\nwant it to end with\n%s", sequence, got, want)
			}
		}
		if got := f.call(t.Context(), fmt.Sprint("api/blame?namespace=shop&sequence=", foreign), nil).StatusCode; got != http.StatusNotFound {
			t.Errorf("another namespace's record gives status %d", got)
		}
	})
}
