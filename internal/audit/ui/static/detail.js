// The side pane: one record's diff, manifest and author.
import * as api from "./api.js";
import { badge, caveats, empty, failure, fill, h, loading } from "./dom.js";
import { author, count, moment, visible, zone } from "./format.js";
import { adjust, link } from "./route.js";

// More lines than this are drawn on request, because a manifest can have hundreds of thousands.
const linesAtOnce = 2000;

const certainty = {
  exact: ["exact", "The API server names this user for this very version of the object."],
  matched: ["matched", "This user's request matches the change by name and time. That is likely, but not proof."],
  manager: ["tool only", "No user is known. The field manager is the name that a client gave itself."],
  "": ["unknown", "Nothing in the log says who made this change."],
};

/** detailPane shows {sequence}, or for a comparison {sequence, before, verdict}. */
export function detailPane(namespace, signal, { close, move, firstTab }) {
  const element = h("aside.detail", { hidden: true, "aria-label": "Record" });
  const fresh = api.latest(signal);
  let wanted = "", record = null, tab = "", drawn = "";

  const closeButton = () => h("button.quiet.icon", { onclick: close, title: "Close (Esc)", "aria-label": "Close" }, "×");

  async function load(parameters) {
    const request = fresh();
    element.setAttribute("aria-busy", "true");
    if (!element.firstChild) fill(element, loading());
    [record, drawn] = [null, ""];
    try {
      record = { ...await api.get("record", { namespace, ...parameters }, request), verdict: parameters.verdict };
      draw();
    } catch (error) {
      if (request.aborted) return;
      fill(element, h("div.head", {}, h("div.line", {}, h("span.spacer"), closeButton())), failure(error, () => load(parameters)));
    }
    element.removeAttribute("aria-busy");
  }

  function draw() {
    const tabs = { diff: diffTab, manifest: manifestTab, author: authorTab };
    // A comparison can span many changes, so no one author may be given the credit for it.
    if (record.verdict) delete tabs.author;
    const open = Object.hasOwn(tabs, tab) ? tab : firstTab ?? (record.diff ? "diff" : "manifest");
    if (drawn === open) return;
    drawn = open;
    const focused = element.contains(document.activeElement) && document.activeElement.name;
    fill(element,
      h("div.head", {},
        h("div.line", {}, badge(record.verdict ?? record.type), record.inferred && badge("inferred"), h("span.muted", {}, visible(record.kind)), h("span.spacer"),
          move && [h("button.quiet.icon", { name: "previous", onclick: () => move(-1), title: "Previous change (←)", "aria-label": "Previous change" }, "‹"),
            h("button.quiet.icon", { name: "next", onclick: () => move(1), title: "Next change (→)", "aria-label": "Next change" }, "›")],
          closeButton()),
        h("h2", {}, visible(record.name)),
        h("p.byline", {}, byline(record)),
        h("div.tabs", {},
          Object.keys(tabs).map((name) => h("button", { name, "aria-pressed": String(name === open), onclick: () => adjust({ tab: name }) }, name)),
          h("span.spacer"),
          move ? link("a", { namespace, view: "state", at: `seq:${record.sequence}` }, "Namespace at this moment")
            : link("a", { namespace, change: record.sequence }, "Show in timeline"))),
      h("div.body", { tabindex: 0 }, caveats(record.caveats), tabs[open](record)));
    if (focused) element.querySelector(`[name=${focused}]`)?.focus();
  }

  return {
    element,
    // The record is read again when knownUser changes, as a name can arrive after its change.
    show(parameters, nextTab = "", knownUser = "") {
      const key = parameters ? JSON.stringify([parameters, knownUser]) : "";
      tab = nextTab;
      element.hidden = !key;
      if (key === wanted) return key && record && draw();
      wanted = key;
      if (key) return load(parameters);
      fresh();
      fill(element);
    },
  };
}

function byline(record) {
  if (record.verdict) return `${record.verdict === "removed" ? "Was" : "Ended up"} as recorded at ${moment(record.time)}`;
  const [sureness, explanation] = certainty[record.attribution ?? ""];
  return [moment(record.time), (record.user || record.manager) && [
    " by ", h("strong", {}, author(record)), " ", record.user && h("span.badge", { title: explanation }, sureness)]];
}

function diffTab({ diff, noDiff }) {
  if (!diff) return empty("No difference to show", noDiff);
  let before = 0, after = 0;
  return code(diff, (line) => {
    const hunk = line.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
      return h("div.hunk", {}, visible(line));
    }
    const sign = line[0];
    const numbers = { "data-before": sign === "+" ? "" : before++, "data-after": sign === "-" ? "" : after++ };
    return h({ "+": "div.added", "-": "div.removed" }[sign] ?? "div", numbers, h("span.sign", {}, sign), highlight(line.slice(1)));
  }, "diff");
}

function manifestTab({ manifest }) {
  let number = 0;
  const copy = navigator.clipboard && h("button.copy", {
    onclick: () => navigator.clipboard.writeText(manifest).then(() => fill(copy, "Copied"), () => fill(copy, "Not allowed")),
  }, "Copy");
  return [copy, code(manifest, (line) => h("div", { "data-before": ++number }, highlight(line)), "manifest")];
}

function highlight(line) {
  const [, indent, key, rest] = visible(line).match(/^([ -]*)([\w./"-]+:(?= |$))?(.*)$/s);
  return h("span.text", {}, indent, key && h("span.yaml-key", {}, key), rest);
}

function code(text, drawLine, flavour) {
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

function authorTab(record) {
  const [sureness, explanation] = certainty[record.attribution ?? ""];
  const { groups, impersonator, verb, userAgent, sourceIPs } = record.request ?? {};
  const facts = [
    ["User", record.user || "unknown"], ["Impersonated by", impersonator], ["Groups", groups?.join(", ")], ["Verb", verb],
    ["User agent", userAgent], ["Source address", sourceIPs?.join(", ")], ["Field manager", record.manager],
    ["Seen", `${moment(record.time, true)} ${zone(record.time)}`], ["Sequence", String(record.sequence)],
    ["API version", record.apiVersion], ["Resource version", record.resourceVersion], ["UID", record.uid],
  ];
  return h("div.author", {},
    h("p", {}, h("span.badge", {}, sureness), " ", record.type === "snapshot" ? "This is state that was found, not a change." : explanation),
    h("dl.facts", {}, facts.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, visible(value))])));
}
