//go:build browser

package ui

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"

	"github.com/decklog/decklog/record"
)

func inBrowserZone(t time.Time) string {
	return t.In(time.FixedZone(browserZone, 9*60*60)).Format(time.DateTime)
}

func TestBrowserStepsAndLinks(t *testing.T) {
	f := newFixture(t)
	in, b := writeIncident(f), newTab(t)

	t.Log("Back undoes one step at a time")
	b.open(in.hour())
	b.choose("select[name=kind]", "Deployment")
	b.lists(".row .name", "catalog", "checkout")
	b.element("input[name=name]", "").MustInput("che")
	b.lists(".row .name", "checkout")
	b.click(".row .name", "checkout")
	b.sees(".byline", "bob")
	b.back()
	b.lists(".detail")
	b.lists("input[name=name]", "che")
	b.press(input.Slash)
	b.back()
	b.lists(".row .name", "catalog", "checkout")
	b.lists("input[name=name]", "")
	b.back()
	b.sees(".summary", "21 objects")

	t.Log("a time field shows the time in force, also while it has the focus")
	later := inBrowserZone(in.began.Add(30 * time.Minute))
	b.enter("from", later)
	b.sees(".summary", "in 30m")
	b.enter("from", "teatime")
	b.sees(".refused", "“teatime” was not used")
	b.lists("input[name=from]", later)
	b.shoot("refused")
	b.back()
	b.lists("input[name=from]", inBrowserZone(in.began))
	b.lists(".refused")

	t.Log("a link's time without a zone is in UTC, in every view")
	zoneless := in.began.Add(15 * time.Minute).UTC().Format("2006-01-02T15:04:05")
	for parameters, field := range map[string]string{"from=": "from", "view=state&at=": "at", "view=compare&since=": "since"} {
		b.open(f.url + "?namespace=shop&" + parameters + zoneless)
		b.lists("input[name="+field+"]", inBrowserZone(in.began.Add(15*time.Minute)))
		b.await("body", "an address with a zone", func(string) bool {
			return b.MustEval(`(field) => new URLSearchParams(location.search).get(field).endsWith("Z")`, field).Bool()
		})
	}

	t.Log("the address of a view that runs up to now shows a recipient what the sender saw")
	for i, view := range []struct{ parameters, end, names string }{
		{"from=15m", "&to=", ".row .name"}, {"view=state", "&at=", "td.name"}, {"view=compare&since=5m", "&until=", "td.name"},
	} {
		f.at = time.Now()
		seen := fmt.Sprintf("shared-%d-seen", i)
		f.write(record.Created, shop("ConfigMap", seen, nil), "")
		f.stored()
		b.open(fmt.Sprintf("%s?namespace=shop&name=shared-%d&%s", f.url, i, view.parameters))
		b.lists(view.names, seen)
		b.awaitAddress(view.end)
		shared := b.MustInfo().URL
		f.at = time.Now().Add(time.Millisecond)
		f.write(record.Created, shop("ConfigMap", seen+"-not", nil), "")
		f.stored()
		// The sender's own view still runs up to now.
		b.MustReload().MustWaitLoad()
		b.lists(view.names, seen, seen+"-not")
		b.open(f.url)
		b.open(shared)
		if i == 0 {
			b.lists(".status", "Live")
			b.sees(".summary", "1 record in 15m")
		}
		b.lists(view.names, seen)
	}

	t.Log("a removed object leads to its deletion")
	b.open(f.url + "?namespace=shop&view=compare&since=45m")
	b.click("td.name", "b7ktz")
	b.click(".tabs a", "Show in timeline")
	b.lists(".detail .line .badge", "deleted")

	t.Log("the arrows stay with the open object while its lane is hidden")
	b.open(in.hour() + fmt.Sprint("&kind=Secret&change=", in.release))
	b.lists(".row .name", "payments-token")
	b.sees(".byline", "alice")
	b.click("button[name=next]", "")
	b.sees(".byline", "bob")
	b.lists(".detail h2", "checkout")

	t.Log("two kinds of one name are told apart")
	f.write(record.Created, shop("a.example/Cluster", "first", nil), "")
	f.write(record.Created, shop("b.example/Cluster", "second", nil), "")
	f.stored()
	for view, cells := range map[string]string{"timeline": ".row .kind", "state": "td.muted"} {
		b.open(f.url + "?namespace=shop&kind=Cluster&view=" + view)
		b.lists(cells, "Cluster.a.example", "Cluster.b.example")
		b.choose("select[name=kind]", "Cluster.b.example")
		b.lists(cells, "Cluster.b.example")
	}

	t.Log("the picker offers a namespace that is new")
	f.start("bank")
	f.stored()
	b.element("#top select", "shop").MustFocus()
	b.choose("#top select", "bank")
	b.lists(".row .name, td.name", "bank")

	t.Log("on a phone, names are whole and kinds are there")
	b.MustSetViewport(390, 760, 1, false)
	for view, selector := range map[string]string{"timeline": ".row .name", "state": "td.name", "compare": "td.name"} {
		b.open(f.url + "?namespace=shop&name=checkout&since=45m&view=" + view)
		name := b.element(selector, "checkout-84b5f-c3tb5")
		if box := name.MustShape().Box(); box.Width < 140 || box.Height > 20 {
			t.Errorf("in the %s a name has %.0f by %.0f pixels", view, box.Width, box.Height)
		}
		b.sees(".row .kind, td.muted", "ReplicaSet")
		b.shoot("narrow-" + view)
	}
	b.open(in.hour() + fmt.Sprint("&tab=blame&change=", in.release))
	b.sees(".blame", "alice")
	b.shoot("narrow-blame")
	b.press(input.Digit4)
	b.sees(".figure", "Recorded")
	b.shoot("narrow-coverage")
}

func TestBrowserMarksBlameAndLateUsers(t *testing.T) {
	f := newFixture(t)
	in, b := writeIncident(f), newTab(t)
	api, cache := shop("apps/Deployment", "api", nil), shop("ConfigMap", "cache", nil)
	in.minute(2)
	f.write(record.Created, api, `"spec":{"image":"api:1"}`)
	f.write(record.Created, cache, "")
	in.minute(10)
	f.write(record.Updated, api, `"spec":{"image":"api:1"},"status":{"ready":1}`)
	in.minute(30)
	f.write(record.Deleted, cache, "")
	f.write(record.Created, cache, "")
	for ready := range 4 {
		f.at = f.at.Add(5 * time.Second)
		f.write(record.Updated, api, fmt.Sprintf(`"spec":{"image":"api:2"},"status":{"ready":%d}`, ready))
	}
	f.stored()
	b.open(in.hour())

	t.Log("a Pod's trouble is on its lane")
	b.lists(".row .badge", "OOMKilled", "OOMKilled", "OOMKilled")
	b.shoot("marks")
	b.pointAt("checkout-79cd6-2xj6p", 30.4/60)
	b.sees(".tooltip", "CrashLoopBackOff, last exit OOMKilled, 4 restarts")
	b.shoot("trouble")

	t.Log("a mark counts its records, and all of it opens the one that matters")
	b.open(in.hour() + "&name=api")
	b.pointAt("api", 10.0/60)
	b.sees(".tooltip .badge", "status only")
	b.pointAt("api", 30.4/60)
	b.sees(".tooltip", "4 records here: 1 updated, 3 status only")
	b.clickAt("api", 30.4/60)
	b.sees(".added", "image: api:2")

	t.Log("a deletion stands beside the creation that follows it")
	for minute, want := range map[float64]string{29.7: "deleted", 30.4: "created"} {
		b.open(in.hour() + "&name=cache")
		b.clickAt("cache", minute/60)
		b.lists(".detail .line .badge", want)
	}

	t.Log("blame names the change that set each field, and leads to it")
	b.open(in.hour() + "&kind=Deployment")
	b.click(".row .name", "checkout")
	b.click(".tabs button", "blame")
	b.sees(".blame > div", "alice@example.com        image: registry.example/checkout:2.4.0")
	b.sees(".blame [data-open]", `memory: 512Miwas "128Mi"`)
	b.shoot("blame")
	b.click(".blame a", "alice")
	b.sees(".added", "checkout:2.4.0")

	t.Log("names that are imported appear in an open timeline")
	b.open(in.hour() + "&name=api")
	b.click(".row .name", "api")
	b.sees(".byline", "field manager")
	f.credit(api, record.Updated, "carol")
	b.sees(".byline", "carol")
	b.choose("select[name=user]", "carol")
	b.sees(".summary", "1 record")
}
