// Manifests and diffs as numbered lines.
import { caveats, empty, fill, h } from "./dom.js";
import { author, clock, count, date, moment, visible } from "./format.js";
import { link } from "./route.js";

// More lines than this are drawn on request, because a manifest can have hundreds of thousands.
const linesAtOnce = 2000;

export function diffLines({ diff, noDiff }) {
  if (!diff) return empty("No difference to show", noDiff);
  let before = 0,
    after = 0;
  return code(diff, "diff", (line) => {
    const hunk = line.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      return h("div.hunk", {}, visible(line));
    }
    const sign = line[0];
    const numbers = { "data-before": sign === "+" ? "" : before++, "data-after": sign === "-" ? "" : after++ };
    return h({ "+": "div.added", "-": "div.removed" }[sign] ?? "div", numbers, h("span.sign", {}, sign), highlight(line.slice(1)));
  });
}

export function manifestLines({ manifest }) {
  let number = 0;
  const onclick = () =>
    navigator.clipboard.writeText(manifest).then(
      () => fill(copy, "Copied"),
      () => fill(copy, "Not allowed"),
    );
  const copy = navigator.clipboard && h("button.copy", { onclick }, "Copy");
  return [copy, code(manifest, "manifest", (line) => h("div", { "data-before": ++number }, highlight(line)))];
}

/** blameLines shows beside each field of a manifest the change that last set it. What the open record set is tinted. */
export function blameLines({ manifest, fields, changes, caveats: reasons }, namespace, openSequence) {
  if (!manifest) return [caveats(reasons), empty("Nothing to blame", "The log lacks this object's manifest.")];
  const starting = new Map(fields.map((field) => [field.first, field]));
  let number = 0,
    field = null;
  const drawLine = (line) => {
    const above = field,
      starts = starting.has(++number);
    field = starting.get(number) ?? field;
    const inField = number <= field?.last;
    const repeated = above?.sequence === field?.sequence && above?.uncertain === field?.uncertain;
    const text = highlight(line);
    if (starts && field.before) text.append(h("span.was", {}, `was ${visible(field.before)}`));
    return h(
      "div",
      { "data-open": inField && field.sequence === openSequence },
      starts ? origin(field, changes[field.sequence], namespace, repeated) : h("span.origin"),
      text,
    );
  };
  return [caveats(reasons, false), code(manifest, "blame", drawLine)];
}

function origin({ sequence, uncertain }, change, namespace, repeated) {
  const when = date(change.time) === date(Date.now()) ? clock(change.time).slice(0, 5) : date(change.time);
  const anchor = link(
    "a.origin",
    { namespace, change: sequence, tab: "diff" },
    `${uncertain ? "? " : ""}${when} `,
    h("span.who", {}, author(change)),
  );
  anchor.title = [`${moment(change.time)} by ${author(change)}`, change.user && change.attribution, uncertain].filter(Boolean).join(", ");
  anchor.toggleAttribute("data-repeated", repeated);
  return anchor;
}

function highlight(line) {
  const [, indent, key, rest] = visible(line).match(/^([ -]*)([\w./"-]+:(?= |$))?(.*)$/s);
  const text = h("span.text", {}, indent, key && h("span.yaml-key", {}, key), rest);
  text.style.setProperty("--indent", indent.length);
  return text;
}

function code(text, flavour, drawLine) {
  const lines = text.replace(/\n$/, "").split("\n");
  const block = h(`div.code.${flavour}`);
  const more = h("button.more", { onclick: extend });
  function extend() {
    block.append(...lines.splice(0, linesAtOnce).map(drawLine));
    fill(more, `Show more (${count(lines.length, "line")} left)`).hidden = lines.length === 0;
  }
  extend();
  return [block, more];
}
