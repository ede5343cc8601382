// The route is the whole state of a view. It may say "the last 15 minutes" or "up to now", which would show a
// recipient something else. So the route is kept in the tab's history, and the address has it with fixed times.
import { h, hasModifier } from "./dom.js";
import { second } from "./format.js";

// Steps of one gesture that follow each other within this time are one step for Back.
const gesturePause = 2 * second;
// Browsers limit how often an address may change, and keys repeat faster.
const saveDelay = 120;

const tidy = (route) =>
  Object.fromEntries(
    Object.entries(route)
      .filter(([, value]) => value)
      .map(([name, value]) => [name, String(value)]),
  );
const address = (route) => `?${new URLSearchParams(tidy(route))}`.replaceAll("%3A", ":");
const stored = () => history.state ?? tidy(Object.fromEntries(new URLSearchParams(location.search)));

let route = stored(),
  saving = 0,
  lastStep = {},
  fixedTimes = () => ({});

export const state = () => route;

/** pinWith sets the function that gives the open view's times as they are now, in a form that everyone reads alike. */
export function pinWith(times = () => ({})) {
  fixedTimes = times;
}

/** saveSoon brings the address up to date. */
export function saveSoon(delay = saveDelay) {
  saving ||= setTimeout(save, delay);
}

function save() {
  clearTimeout(saving);
  saving = 0;
  history.replaceState(route, "", address({ ...route, ...fixedTimes() }));
}

function show(next) {
  route = next;
  clearTimeout(saving);
  saving = 0;
  saveSoon();
  dispatchEvent(new Event("route"));
}

/** go shows another route, in a way that Back undoes. A gesture, such as typing or zooming, is undone as a whole. */
export function go(to, gesture) {
  const next = tidy(to);
  if (Object.keys({ ...route, ...next }).some((name) => route[name] !== next[name])) {
    if (!gesture || gesture !== lastStep.gesture || Date.now() - lastStep.time > gesturePause) {
      if (saving) save();
      history.pushState(next, "", address(next));
    }
    lastStep = { gesture, time: Date.now() };
  }
  show(next);
}

/** step changes part of the route. */
export const step = (changes, gesture) => go({ ...route, ...changes }, gesture);

addEventListener("popstate", () => {
  lastStep = {};
  show(stored());
});
// The page loses the focus when someone goes for the address bar.
addEventListener("blur", save);

/** link is an anchor that changes the view without loading the page again. */
export function link(selector, to, ...children) {
  const onclick = (event) => {
    if (hasModifier(event) || event.shiftKey) return;
    event.preventDefault();
    go(to);
  };
  return h(selector, { href: address(to), onclick }, children);
}
