// The query string holds the whole state of a view, so that the address can always be shared.
import { h, hasModifier } from "./dom.js";

export const current = () => Object.fromEntries(new URLSearchParams(location.search));

function address(route) {
  const query = new URLSearchParams(Object.entries(route).filter(([, value]) => value));
  return `?${query}`.replaceAll("%3A", ":");
}

let unsaved = null;
let saving = 0;

/** state is the route, including adjustments that have not reached the address bar yet. */
export const state = () => unsaved ?? current();

/** go opens another view. */
export function go(route) {
  save();
  history.pushState(null, "", address(route));
  dispatchEvent(new Event("route"));
}

/** step changes part of the route, in a way that Back undoes. */
export const step = (changes) => go({ ...state(), ...changes });

/** adjust changes part of the route in place. Browsers limit how often an address may change, and keys repeat faster. */
export function adjust(changes) {
  unsaved = { ...state(), ...changes };
  for (const [name, value] of Object.entries(unsaved)) unsaved[name] = value ? String(value) : undefined;
  saving ||= setTimeout(save, 120);
  dispatchEvent(new Event("route"));
}

function save() {
  if (unsaved) history.replaceState(null, "", address(unsaved));
  forget();
}

function forget() {
  clearTimeout(saving);
  [unsaved, saving] = [null, 0];
}

addEventListener("popstate", () => {
  forget();
  dispatchEvent(new Event("route"));
});

/** link is an anchor that changes the view without loading the page again. */
export function link(selector, route, ...children) {
  const onclick = (event) => {
    if (hasModifier(event) || event.shiftKey) return;
    event.preventDefault();
    go(route);
  };
  return h(selector, { href: address(route), onclick }, children);
}
