// Elements are only ever built here, from text nodes, so nothing from the cluster can become markup.
import { localTimes, visible } from "./format.js";

/** h("button.primary", {onclick}, "Go") builds an element. Absent attributes and children are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** fill replaces an element's children. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

export function empty(title, ...explanation) {
  return h(
    "div.empty",
    {},
    h("h2", {}, title),
    explanation.map((part) => part && h("p", {}, part)),
  );
}

export function failure(error) {
  const title = { 400: "That cannot be used", 403: "Not allowed", 404: "Not found" }[error.status];
  const box = empty(title ?? "The log cannot be read", error.message, !title && "Trying again…");
  box.setAttribute("role", "alert");
  return box;
}

export const loading = () => h("div.empty.loading", { role: "status" }, "Reading the log…");
export const badge = (tone, text = tone) => h("span.badge", { "data-tone": tone }, text);
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

/** caveats says why an answer may be incomplete. */
export function caveats(sentences, open = sentences?.length <= 2) {
  if (!sentences?.length) return null;
  return h(
    "details.notice",
    { open },
    h("summary", {}, `This may be incomplete${sentences.length > 1 ? ` (${sentences.length} reasons)` : ""}`),
    h(
      "ul",
      {},
      sentences.map((sentence) => h("li", {}, visible(localTimes(sentence)))),
    ),
  );
}

/** setOptions gives a select its [value, label] choices, and keeps a chosen value that is not among them. */
export function setOptions(select, options, chosen = "") {
  if (!options.some(([value]) => value === chosen)) options = [...options, [chosen, chosen]];
  // Rebuilding would close an open list whenever a change arrives.
  const unchanged = options.length === select.length && options.every(([value], i) => select.options[i].value === value);
  if (!unchanged)
    fill(
      select,
      options.map(([value, label]) => h("option", { value }, label)),
    );
  select.value = chosen;
}

export const isTyping = (event) => event.target.matches?.("input, select, textarea");
export const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;
