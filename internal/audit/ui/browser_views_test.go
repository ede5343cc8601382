//go:build browser

package ui

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

// incident is an hour in a shop: a bad release, its rollback, and an outage of the collector.
type incident struct {
	*fixture
	began time.Time
	// release is the sequence of the bad release, 20 minutes in.
	release uint64
}

func shop(kind, name string, owner *thing) thing {
	return thing{namespace: "shop", kind: kind, name: name, owner: owner}
}

func (in *incident) minute(m float64) {
	in.at = in.began.Add(time.Duration(m * float64(time.Minute)))
}

func (in *incident) by(user string, t record.Type, o thing, fields string) uint64 {
	sequence := in.write(t, o, fields)
	in.credit(o, t, user)
	return sequence
}

// pods writes a ReplicaSet's Pods starting up from a minute on, and ending at another unless that is 0.
func (in *incident) pods(set thing, from, to float64, restarts int, names ...string) {
	in.minute(from)
	in.write(record.Created, set, "")
	for i, name := range names {
		pod, born := shop("Pod", set.name+"-"+name, &set), from+0.3+1.1*float64(i)
		in.minute(born)
		in.write(record.Created, pod, `"status":{"phase":"Pending"}`)
		for restart := range restarts + 1 {
			in.minute(born + 0.9 + 0.45*float64(restart*(restart+1)))
			in.write(record.Updated, pod, podStatus(restart, restart > 1))
		}
		if to > 0 {
			in.minute(to + 0.9*float64(i))
			in.write(record.Deleted, pod, `"status":{"phase":"Running"}`)
		}
	}
}

func deploymentSpec(version, memory string) string {
	return fmt.Sprintf(`"spec":{"replicas":3,"selector":{"matchLabels":{"app":"checkout"}},`+
		`"template":{"spec":{"containers":[{"name":"checkout","image":"registry.example/checkout:%s",`+
		`"env":[{"name":"PAYMENTS_URL","value":"payments.shop:8443"},{"name":"LOG_LEVEL","value":"info"}],`+
		`"ports":[{"containerPort":8080}],"resources":{"limits":{"cpu":"500m","memory":%q}}}]}}}`, version, memory)
}

func writeIncident(f *fixture) *incident {
	in := &incident{fixture: f, began: f.at}
	checkout, catalog := shop("apps/Deployment", "checkout", nil), shop("apps/Deployment", "catalog", nil)
	settings, token := shop("ConfigMap", "settings", nil), shop("Secret", "payments-token", nil)
	secret := func(digest string) string {
		return `"data":{"token":"hmac-sha256:1a2b3c4d:` + record.NewID("", digest) + `"}`
	}
	f.start("shop")
	f.write(record.Snapshot, catalog, `"spec":{"replicas":2}`)
	f.write(record.Snapshot, settings, `"data":{"currency":"EUR"},"lastOrder":9007199254740992`)
	f.write(record.Snapshot, token, secret("old"))
	f.write(record.Snapshot, shop("Service", "checkout", nil), "")
	in.pods(shop("apps/ReplicaSet", "catalog-6c8d7", &catalog), 1, 0, 0, "h4lq9", "x2m7w")
	in.minute(4)
	in.by("deploy-bot", record.Created, checkout, deploymentSpec("2.3.1", "512Mi"))
	in.pods(shop("apps/ReplicaSet", "checkout-5f9b4", &checkout), 4.2, 22, 0, "b7ktz", "n9vd2", "q5r8c")
	in.minute(20)
	in.release = in.by("alice@example.com", record.Updated, checkout, deploymentSpec("2.4.0", "128Mi"))
	in.pods(shop("apps/ReplicaSet", "checkout-79cd6", &checkout), 20.2, 38, 4, "2xj6p", "fw4sn", "zl8gm")
	in.minute(29)
	in.by("bob@example.com", record.Updated, settings, `"data":{"currency":"EUR"},"lastOrder":9007199254740993`)
	in.minute(36)
	in.by("bob@example.com", record.Updated, checkout, deploymentSpec("2.4.0", "512Mi"))
	in.pods(shop("apps/ReplicaSet", "checkout-84b5f", &checkout), 36.2, 0, 0, "c3tb5", "k7dpx", "v6wq4")
	for _, each := range []string{"apps/Deployment", "apps/ReplicaSet", "Pod", "ConfigMap", "Secret", "Service", "Namespace"} {
		o := shop(each, "", nil)
		_, name := o.types()
		kind := o.address().Kind
		f.note(testLog.Coverage(kind, ""), record.CoverageNote, record.Coverage{Kind: kind, KindName: name, State: record.Covered})
		in.minute(47)
		f.gap(kind, 4*time.Minute)
	}
	rotated := f.record(record.Updated, token, secret("new"))
	rotated.Inferred = true
	f.publish(rotated)
	events := subjects.Kind{Resource: "events"}
	f.note(testLog.Coverage(events, ""), record.CoverageNote,
		record.Coverage{Kind: events, KindName: "Event", State: record.Excluded, Reason: "give --events to record them"})
	f.at = time.Now()
	f.note(testLog.Heartbeat(), record.HeartbeatNote, record.Heartbeat{Collector: "one", Next: f.at.Add(time.Hour)})
	f.stored()
	return in
}

// hour is the address of a timeline that shows exactly the incident's hour.
func (in *incident) hour() string {
	from, to := in.began.Format(time.RFC3339), in.began.Add(time.Hour).Format(time.RFC3339)
	return in.url + "?" + url.Values{"namespace": {"shop"}, "from": {from}, "to": {to}}.Encode()
}

func TestBrowserInvestigatesAnIncident(t *testing.T) {
	f := newFixture(t)
	b := newTab(t)
	b.open(f.url)
	b.sees(".empty", "Nothing is recorded yet")
	b.shoot("empty")
	in := writeIncident(f)
	b.sees(".namespace", "shop")
	b.shoot("namespaces")
	b.click(".namespace", "shop")
	b.sees(".health", "Recording 7 kinds")

	t.Log("lanes are grouped under their owners, and fold")
	b.lists(`.row[aria-level="2"] .name`, "catalog-6c8d7", "checkout-5f9b4", "checkout-79cd6", "checkout-84b5f")
	b.sees(`.row[aria-level="3"]`, "checkout-79cd6-fw4sn")
	b.shoot("overview")
	b.press(input.ArrowDown, input.ArrowDown, input.Space)
	b.lists(`.row[aria-level="2"] .name`, "checkout-5f9b4", "checkout-79cd6", "checkout-84b5f")

	t.Log("a gap is shaded and explained")
	b.open(in.hour())
	b.pointAt("settings", 49.0/60)
	b.sees(".tooltip", "no longer held these changes")
	b.shoot("gap")
	// A grid line may cross either place, so the fainter of two pixels counts.
	alpha := b.MustEval(`() => [49, 44].map((minute) => {
		const canvas = document.querySelector(".lanes");
		const pixels = canvas.getContext("2d").getImageData(18 + (canvas.width - 36) * minute / 60, 31, 2, 1).data;
		return Math.min(pixels[3], pixels[7]);
	})`).Arr()
	if alpha[0].Int() == 0 || alpha[1].Int() != 0 {
		t.Errorf("the opacity inside and outside the gap is %v", alpha)
	}

	t.Log("a click on a change shows its diff, author and manifest, and its address does too")
	b.clickAt("checkout", 20.0/60)
	b.sees(".added", "checkout:2.4.0")
	b.sees(".removed", "memory: 512Mi")
	b.sees(".byline", "alice@example.com exact")
	b.shoot("timeline")
	b.click(".tabs button", "author")
	b.awaitAddress(fmt.Sprintf("change=%d&tab=author", in.release))
	b.MustReload().MustWaitLoad()
	b.sees(".author", "192.0.2.7")
	b.lists(`.row[aria-selected="true"] .name`, "checkout")
	b.shoot("author")
	b.press(input.ArrowRight)
	b.sees(".byline", "bob@example.com")
	b.click(".tabs button", "manifest")
	b.sees(".manifest", "replicas: 3")
	b.press(input.KeyT)
	b.lists(`[data-theme="dark"] .brand`, "decklog")
	b.shoot("manifest")
	b.press(input.KeyT, input.Escape)
	b.lists(".detail")

	t.Log("filters keep owners for context, and integers keep every digit")
	b.choose("select[name=user]", "bob@example.com")
	b.lists(".row .name", "checkout", "settings")
	b.sees(".notes .notice", "have no known user, so bob@example.com may have made them")
	b.shoot("user")
	b.click(".row .name", "settings")
	b.click(".tabs button", "diff")
	b.lists(".removed .text, .added .text", "lastOrder: 9007199254740992", "lastOrder: 9007199254740993")
	b.open(in.hour() + "&kind=Pod")
	b.sees(".summary", "11 objects")
	b.press(input.Slash)
	b.MustInsertText("FW4")
	b.lists(".row .name", "checkout", "checkout-79cd6", "checkout-79cd6-fw4sn")
	b.enter("from", inBrowserZone(in.began.Add(45*time.Minute)))
	b.sees(".overlay", "Nothing matches")
	b.sees(".notes .notice", "changes to pods may be missing")
	b.shoot("no-match")
	b.click("button", "Clear filters")
	b.sees(".summary", "21 objects")

	t.Log("one moment shows the namespace as it was")
	b.open(in.hour())
	b.clickAt("settings", 15.0/60)
	b.click(".picked a", "as it was")
	b.sees("td.name", "checkout-5f9b4-b7ktz")
	b.sees(".headline", "13 objects")
	b.press(input.ArrowDown)
	b.sees(".manifest", "9007199254740992")
	b.shoot("state")
	b.enter("at", "12m ago")
	b.sees(".list .notice", "may be missing")
	b.shoot("state-in-gap")

	t.Log("the keyboard picks exact moments, and zooms")
	b.open(in.hour() + fmt.Sprint("&change=", in.release))
	b.lists(`.row[aria-selected="true"] .name`, "checkout")
	b.press('m', input.ArrowRight, 'm', '+')
	b.sees(".summary", "in 30m")
	b.click(".picked a", "Compare")
	b.awaitAddress(fmt.Sprint("since=seq:", in.release))

	t.Log("two moments are compared")
	b.open(in.hour())
	b.pointAt("settings", 15.0/60)
	b.Mouse.MustDown(proto.InputMouseButtonLeft)
	b.pointAt("settings", 33.0/60)
	b.Mouse.MustUp(proto.InputMouseButtonLeft)
	b.shoot("picked")
	b.click(".picked a", "Compare")
	b.lists(".headline .badge", "2 changed", "3 removed", "4 added")
	b.click("td.name", "checkout")
	b.sees(".added", "memory: 128Mi")
	// The difference could be the work of several people.
	b.lists(".byline strong")
	b.shoot("compare")
	b.click("td.name", "b7ktz")
	b.sees(".removed", "name: checkout-5f9b4-b7ktz")

	t.Log("coverage")
	b.press(input.Digit4)
	b.lists(".figure strong", "Recorded", "alive", "7 of 8", "1")
	b.sees("td", "Give --events")
	b.sees("td", "may be missing")
	b.shoot("coverage")
	b.back()
	b.sees(".headline", "9 differences")
	b.press('?')
	b.sees("dialog", "Keyboard")
	b.shoot("help")

	t.Log("changes arrive live, also after NATS has been away")
	b.open(f.url + "?namespace=shop&kind=ConfigMap")
	b.lists(".status", "Live")
	f.write(record.Created, shop("ConfigMap", "hotfix", nil), "")
	b.lists(".row .name", "hotfix", "settings")
	f.nats.Stop()
	b.sees(".status", "Reconnecting")
	b.shoot("reconnecting")
	f.nats.Start(t)
	b.lists(".status", "Live")
	f.write(record.Created, shop("ConfigMap", "later", nil), "")
	b.lists(".row .name", "hotfix", "later", "settings")
	b.MustSetViewport(420, 760, 1, false)
	b.shoot("narrow")
	b.MustSetViewport(1360, 800, 1, false)

	t.Log("errors say what is wrong")
	b.open(f.url + "?namespace=shop&view=state&at=03/04/2026")
	b.sees("[role=alert]", "ambiguous")
	b.shoot("error")
	b.open(f.url + "?namespace=shop&change=99999")
	b.sees(".detail", "no record 99999")
	b.shoot("no-record")
	b.open(f.url + "?namespace=shop&view=state&at=3h")
	b.sees(".empty", "No objects at that moment")
	b.shoot("no-objects")
	b.open(f.url + "?namespace=shop&view=compare&since=now")
	b.sees(".empty", "No differences")
	b.shoot("no-differences")
	b.open(f.url + "?namespace=shoq")
	b.sees(".overlay", "Nothing is recorded for shoq")
	b.shoot("unknown-namespace")
	f.nats.Stop()
	b.sees("[role=alert]", "NATS is down")
	b.press(input.Digit4)
	b.sees(".page [role=alert]", "Trying again")
	b.shoot("no-nats")
}

func (b *tab) awaitAddress(part string) {
	b.t.Helper()
	b.await("body", "an address with "+part, func(string) bool { return strings.Contains(b.MustInfo().URL, part) })
}

func TestBrowserShowsObjectsThatOwnEachOtherAndHostileAuthors(t *testing.T) {
	f := newFixture(t)
	hen := shop("ConfigMap", "hen", nil)
	egg := shop("ConfigMap", "egg", &hen)
	hen.owner = &egg
	f.start("shop")
	f.write(record.Created, egg, "")
	f.write(record.Created, hen, "")
	f.impersonator = "root"
	f.credit(hen, record.Created, hostileName)
	f.stored()
	b := newTab(t)
	b.open(f.url + "?namespace=shop")
	b.lists(".row .name", "shop", "hen", "egg")
	b.click(".row .name", "hen")
	b.sees(".byline", "root as "+hostileName)
	b.sees("select[name=user] option, select[name=user]", hostileName)
	b.expectNoInjection()
	b.choose("select[name=user]", "root")
	b.lists(".row .name", "hen")

	t.Log("an open page drops what a new log does not hold")
	b.open(f.url + "?namespace=shop")
	b.lists(".status", "Live")
	testenv.Must(t, f.js.DeleteStream(t.Context(), testLog.Stream()))
	b.sees(".status", "Reconnecting")
	_, err := streams.OpenLog(t.Context(), f.js, testLog)
	testenv.Must(t, err)
	f.write(record.Created, shop("ConfigMap", "chick", nil), "")
	b.lists(".row .name", "chick")
}

// BenchmarkBrowserLargeNamespace opens 2,000 objects and 100,000 records until the
// page shows them and offers their users, and then scrolls through them.
func BenchmarkBrowserLargeNamespace(b *testing.B) {
	f, page := newFixture(b), newTab(b)
	leave := func() { page.open(f.url) }
	benchmarkOpening(b, f, leave, func(int, int) {
		page.open(f.url + "?namespace=shop")
		page.MustEval(`() => new Promise(function check(resolve) {
			/2,000 objects100,000 records/.test(document.querySelector(".summary")?.textContent) ? resolve() : setTimeout(check, 10, resolve);
		})`)
		if users := page.text("select[name=user]"); users != "Anyoneuser-0user-1user-2user-3user-4" {
			b.Errorf("the page was drawn with the users %q", users)
		}
	})
	page.lists(".status", "Live")
	b.Run("scroll", func(b *testing.B) {
		var frames []float64
		for b.Loop() {
			for _, length := range page.MustEval(`async () => {
				const scroller = document.querySelector(".scroller"), lengths = [];
				scroller.scrollTop = 0;
				for (let last = await new Promise(requestAnimationFrame); lengths.length < 120;) {
					scroller.scrollTop += 120;
					const now = await new Promise(requestAnimationFrame);
					lengths.push(now - last);
					last = now;
				}
				return lengths;
			}`).Arr() {
				frames = append(frames, length.Num())
			}
		}
		slices.Sort(frames)
		b.ReportMetric(frames[len(frames)/2], "median-frame-ms")
		b.ReportMetric(frames[len(frames)*95/100], "p95-frame-ms")
	})
	page.shoot("large")
}
