//go:build browser

package ui

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/decklog/decklog/internal/test/testenv"
)

// tab is a page in a headless browser. Anything that it throws, or that its
// Content-Security-Policy blocks, fails the test.
type tab struct {
	*rod.Page
	t testing.TB
}

func findBrowser(t testing.TB) string {
	t.Helper()
	for _, name := range []string{cmp.Or(os.Getenv("DECKLOG_BROWSER"), "chromium"), "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatal("no chromium on PATH: install it, or set DECKLOG_BROWSER to a Chrome or Chromium program")
	return ""
}

// browserZone is nine hours from UTC all year.
const browserZone = "Asia/Tokyo"

const watchForFaults = `
	const note = (fault) => sessionStorage.setItem("faults", (sessionStorage.getItem("faults") ?? "") + fault + "\n");
	addEventListener("error", (event) => note(event.error?.stack ?? event.message));
	addEventListener("unhandledrejection", (event) => note(event.reason?.stack ?? event.reason));
	addEventListener("securitypolicyviolation", (event) => note("blocked by " + event.violatedDirective));`

func newTab(t testing.TB) *tab {
	t.Helper()
	// The browser's helpers may still be writing here after it has gone, which t.TempDir would count as a failure.
	profile, err := os.MkdirTemp("", "decklog-browser-")
	testenv.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(profile) })
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-port=0", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	process := testenv.Start(t, findBrowser(t), append(args, "about:blank"), "TZ="+browserZone)
	process.AwaitOutput(t, "/devtools/browser/")
	browser := rod.New().ControlURL(regexp.MustCompile(`ws://\S+`).FindString(process.Stderr())).NoDefaultDevice()
	testenv.Must(t, browser.Connect())
	page, err := browser.Page(proto.TargetCreateTarget{})
	testenv.Must(t, err)
	b := &tab{Page: page.WithPanic(func(err any) { t.Fatal(err) }), t: t}
	b.MustSetViewport(1360, 800, 1, false).MustEvalOnNewDocument(watchForFaults)
	t.Cleanup(func() {
		if faults := b.MustEval(`() => sessionStorage.getItem("faults") ?? ""`).Str(); faults != "" {
			t.Errorf("the page had faults:\n%s", faults)
		}
		if t.Failed() {
			b.shoot("failed-" + t.Name())
		}
		browser.Close()
		process.Wait()
	})
	return b
}

func (b *tab) open(url string) { b.MustNavigate(url).MustWaitLoad() }

// text returns what the elements that match a selector say, one a line.
func (b *tab) text(selector string) string {
	return b.MustEval(`(selector) => [...document.querySelectorAll(selector)]
		.filter((e) => e.checkVisibility()).map((e) => e.value || e.textContent).join("\n")`, selector).Str()
}

func (b *tab) await(selector, wanted string, check func(text string) bool) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		if text := b.text(selector); !check(text) {
			return fmt.Errorf("%s says %q, want %s; faults: %v", selector, text, wanted, b.MustEval(`() => sessionStorage.getItem("faults")`))
		}
		return nil
	})
}

// sees waits until what matches a selector contains some text.
func (b *tab) sees(selector, part string) {
	b.t.Helper()
	b.await(selector, fmt.Sprintf("it to contain %q", part), func(text string) bool { return strings.Contains(text, part) })
}

// lists waits until the elements that match a selector say exactly these lines.
func (b *tab) lists(selector string, lines ...string) {
	b.t.Helper()
	b.await(selector, fmt.Sprintf("%q", lines), func(text string) bool { return text == strings.Join(lines, "\n") })
}

// element waits for an element whose text contains part.
func (b *tab) element(selector, part string) *rod.Element {
	b.t.Helper()
	b.sees(selector, part)
	return b.Timeout(testenv.Patience).MustElementByJS(`(selector, part) =>
		[...document.querySelectorAll(selector)].find((e) => e.textContent.includes(part)) ?? null`, selector, part)
}

func (b *tab) click(selector, part string) {
	b.t.Helper()
	b.element(selector, part).MustClick()
}

// enter replaces what an input holds, and presses Enter.
func (b *tab) enter(name, text string) {
	b.t.Helper()
	b.element("input[name="+name+"]", "").MustSelectAllText()
	b.press(input.Backspace)
	b.MustInsertText(text).Keyboard.MustType(input.Enter)
}

func (b *tab) press(keys ...input.Key) { b.Keyboard.MustType(keys...) }

// pointAt moves the mouse to a share of the time shown, in the lane of one object.
func (b *tab) pointAt(name string, share float64) {
	b.t.Helper()
	const margin = 18
	row, lanes := b.element(".row .name", name).MustShape().Box(), b.element(".lanes", "").MustShape().Box()
	b.Mouse.MustMoveTo(lanes.X+margin+share*(lanes.Width-2*margin), row.Y+row.Height/2)
}

func (b *tab) clickAt(name string, share float64) {
	b.t.Helper()
	b.pointAt(name, share)
	b.Mouse.MustClick(proto.InputMouseButtonLeft)
}

// choose waits until a select offers an option, and picks it.
func (b *tab) choose(selector, option string) {
	b.t.Helper()
	menu := b.element(selector, "")
	menu.MustWait(`(option) => [...this.options].some((each) => each.value === option)`, option).MustSelect(option)
}

func (b *tab) back() { b.MustEval(`() => history.back()`) }

// shoot saves a screenshot in each theme if DECKLOG_SCREENSHOTS names a folder.
func (b *tab) shoot(name string) {
	dir := os.Getenv("DECKLOG_SCREENSHOTS")
	if dir == "" {
		return
	}
	const setTheme = `(theme) => { document.documentElement.dataset.theme = theme; dispatchEvent(new Event("theme")); }`
	defer b.MustEval(setTheme, b.MustEval(`() => document.documentElement.dataset.theme`).Str())
	b.MustEval(`() => new Promise((resolve) => setTimeout(resolve, 250))`)
	for theme, suffix := range map[string]string{"light": ".png", "dark": "-dark.png"} {
		b.MustEval(setTheme, theme)
		b.MustScreenshot(filepath.Join(dir, name+suffix))
	}
}
