// The coverage view: what is being recorded, what is not, and where the log admits to holes.
import * as api from "./api.js";
import { badge, failure, fill, h, loading } from "./dom.js";
import { count, duration, iso, moment, visible } from "./format.js";
import { link } from "./route.js";

const intervalsShown = 200;

/** health sums coverage up as a badge's tone and text. */
export function health({ kinds, collector, recording }) {
  const failing = kinds.filter(({ state }) => state === "failing").length;
  if (collector.state === "unknown" && !kinds.length) return ["excluded", "Coverage unknown"];
  if (!recording) return ["excluded", "Not being recorded"];
  if (collector.state === "silent" || collector.state === "stopped") return ["failing", `Collector ${collector.state}`];
  if (failing) return ["failing", `${count(failing, "kind")} failing`];
  return ["covered", `Recording ${count(kinds.filter(({ state }) => state === "covered").length, "kind")}`];
}

export function coverageView(namespace, signal) {
  const element = h("div.page", { tabindex: -1, "data-keys": true }, loading());
  let shown = "";
  async function load() {
    try {
      const coverage = await api.get("coverage", { namespace }, signal), text = JSON.stringify(coverage);
      if (text !== shown) fill(element, page(namespace, coverage));
      shown = text;
    } catch (error) {
      shown = "";
      fill(element, failure(error, load));
    }
  }
  load();
  const timer = setInterval(load, 15_000);
  signal.addEventListener("abort", () => clearInterval(timer));
  return { element, update() {} };
}

const card = (title, tone, value, note) => h("div.card.figure", { "data-tone": tone }, h("span.muted", {}, title), h("strong", {}, value), h("span.muted", {}, note));
const table = (titles, rows) => h("div.card.flush", {}, h("table", {}, h("thead", {}, h("tr", {}, titles.map((title) => h("th", {}, title)))), h("tbody", {}, rows)));

function page(namespace, { kinds, gaps, collector, recording, retention }) {
  const { covered = [], failing = [], excluded = [], removed = [] } = Object.groupBy(kinds, (kind) => kind.state);
  const uncovered = [...failing, ...excluded, ...removed];
  const outages = group(gaps), holes = outages.filter(({ type }) => type === "gap").length;
  return [
    h("h1", {}, `Coverage of ${namespace}`),
    h("div.cards", {},
      card("Namespace", recording ? "covered" : "excluded", recording ? "Recorded" : "Not recorded", retention ? `History is kept for ${duration(retention)}` : "History does not expire"),
      card("Collector", { alive: "covered", unknown: "excluded" }[collector.state] ?? "failing", collector.state, collector.seen ? `Last heard ${moment(collector.seen)}` : "No heartbeat can be read"),
      card("Kinds", failing.length ? "failing" : covered.length ? "covered" : "excluded", `${covered.length} of ${kinds.length - removed.length}`, `${failing.length} failing, ${excluded.length} left out`),
      card("Gaps", holes ? "gap" : "covered", holes || "None", holes ? "Changes in them may be missing" : "The log declares no holes")),
    outages.length > 0 && [
      h("h2", {}, "Gaps and delays", outages.length > intervalsShown && ` (the latest ${intervalsShown} of ${outages.length})`),
      table(["Type", "From", "Length", "Kinds", "Reason"], outages.slice(0, intervalsShown).map((outage) => outageRow(namespace, outage)))],
    uncovered.length > 0 && [
      h("h2", {}, "Not recorded"),
      table(["State", "Kind", "Reason"], uncovered.map(({ state, resource, reason = "" }) =>
        h("tr", {}, h("td.tight", {}, badge(state)), h("td.tight", {}, visible(resource)), h("td", {}, visible(reason)))))],
    covered.length > 0 && [
      h("h2", {}, "Recorded"),
      h("div.chips", {}, covered.map(({ kind, resource }) => link("a.chip", { namespace, kind }, h("span", { title: resource }, visible(kind || resource))))),
      covered.map(({ kind, reason }) => reason && h("p.muted", {}, `${visible(kind)}: ${visible(reason)}`))],
  ];
}

function outageRow(namespace, { type, from, to, resources, reason }) {
  const around = Math.max(to - from, 1000), names = [...resources].map(visible).join(", ");
  return h("tr", {},
    h("td.tight", {}, badge(type)),
    h("td.tight", {}, link("a", { namespace, from: iso(Math.max(0, from - around)), to: iso(Math.min(to + around, Date.now())) }, moment(from))),
    h("td.tight", {}, duration(to - from)),
    h("td", { title: names }, resources.size > 3 ? count(resources.size, "kind") : names),
    h("td", {}, visible(reason)));
}

// One outage leaves a record for each kind. Those that overlap for one reason make one row, newest first.
function group(gaps) {
  const outages = [], open = new Map();
  for (const gap of gaps.toSorted((a, b) => a.from - b.from)) {
    const key = gap.type + gap.reason;
    if (!(gap.from <= open.get(key)?.to)) outages.push(open.set(key, { ...gap, resources: new Set() }).get(key));
    const outage = open.get(key);
    outage.to = Math.max(outage.to, gap.to);
    outage.resources.add(gap.resource);
  }
  return outages.reverse();
}
