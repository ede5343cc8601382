// The coverage view: what is being recorded, what is not, and where the log admits to holes.
import * as api from "./api.js";
import { kindNames } from "./controls.js";
import { badge, failure, fill, h, loading } from "./dom.js";
import { duration, iso, localTimes, moment, second, visible } from "./format.js";
import { link } from "./route.js";

const intervalsShown = 200;

export function coverageView(namespace, signal) {
  const element = h("div.page", { tabindex: -1, "data-keys": true }, loading());
  let shown = "";
  function failed(error) {
    shown = "";
    fill(element, failure(error));
  }
  async function keepCurrent() {
    while (!signal.aborted) {
      // The cards must not stay green while decklog is silent.
      const overdue = shown && setTimeout(() => element.toggleAttribute("data-stale", true), api.patience);
      const coverage = await api.load("coverage", { namespace }, signal, failed);
      clearTimeout(overdue);
      element.removeAttribute("data-stale");
      if (!coverage) return;
      const text = JSON.stringify(coverage);
      if (text !== shown) fill(element, page(namespace, coverage));
      shown = text;
      await api.pause(5 * second, signal);
    }
  }
  keepCurrent();
  return { element, update() {} };
}

const card = (title, tone, value, note) =>
  h("div.card.figure", { "data-tone": tone }, h("span.muted", {}, title), h("strong", {}, value), h("span.muted", {}, note));
const table = (titles, rows) =>
  h(
    "div.card.flush",
    {},
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          titles.map((title) => h("th", {}, title)),
        ),
      ),
      h("tbody", {}, rows),
    ),
  );

function page(namespace, { kinds, holes, completeTo, collector, recording, retention }) {
  const { covered = [], failing = [], excluded = [], removed = [] } = Object.groupBy(kinds, (kind) => kind.state);
  const nameOf = kindNames(covered);
  const uncovered = [...failing, ...excluded, ...removed];
  // A delay loses nothing, and what has expired was meant to.
  const missing = holes.filter(({ cause }) => cause !== "delay" && cause !== "expired").length;
  const complete = completeTo ? `Complete up to ${moment(completeTo)}` : "The log vouches for no time";
  return [
    h("h1", {}, `Coverage of ${namespace}`),
    h(
      "div.cards",
      {},
      card(
        "Namespace",
        recording ? "covered" : "excluded",
        recording ? "Recorded" : "Not recorded",
        retention ? `History is kept for ${duration(retention)}` : "History does not expire",
      ),
      card(
        "Collector",
        { alive: "covered", unknown: "excluded" }[collector.state] ?? "failing",
        collector.state,
        collector.seen ? `Last heard ${moment(collector.seen)}` : "No heartbeat can be read",
      ),
      card(
        "Kinds",
        failing.length ? "failing" : covered.length ? "covered" : "excluded",
        `${covered.length} of ${kinds.length - removed.length}`,
        `${failing.length} failing, ${excluded.length} left out`,
      ),
      card("Holes", missing ? "gap" : "covered", missing || "None", missing ? "Changes in them may be missing" : complete),
    ),
    holes.length > 0 && [
      h("h2", {}, "What the log does not vouch for", holes.length > intervalsShown && ` (the latest ${intervalsShown} of ${holes.length})`),
      table(
        ["Cause", "From", "To", "Reason"],
        holes.slice(0, intervalsShown).map((hole) => holeRow(namespace, hole)),
      ),
    ],
    uncovered.length > 0 && [
      h("h2", {}, "Kinds that are not recorded"),
      table(
        ["State", "Kind", "Reason"],
        uncovered.map(({ state, resource, reason = "" }) =>
          h("tr", {}, h("td.tight", {}, badge(state)), h("td.tight", {}, visible(resource)), h("td", {}, visible(reason))),
        ),
      ),
    ],
    covered.length > 0 && [
      h("h2", {}, "Recorded"),
      h(
        "div.chips",
        {},
        covered.map((kind) =>
          link("a.chip", { namespace, kind: nameOf(kind) }, h("span", { title: kind.resource }, visible(nameOf(kind) || kind.resource))),
        ),
      ),
      covered.map((kind) => kind.reason && h("p.muted", {}, visible(`${nameOf(kind)}: ${kind.reason}`))),
    ],
  ];
}

const tones = { delay: "delayed", gap: "gap", expired: "excluded", "not-recorded": "excluded" };

function holeRow(namespace, { cause, from, to, text }) {
  const end = to ?? Date.now(),
    around = Math.max(end - from, 1000);
  const timeline = from && { namespace, from: iso(Math.max(0, from - around)), to: iso(Math.min(end + around, Date.now())) };
  return h(
    "tr",
    {},
    h("td.tight", {}, badge(tones[cause] ?? "failing", cause.replace("-", " "))),
    h("td.tight", {}, from ? link("a", timeline, moment(from)) : "the beginning"),
    h("td.tight", {}, to ? moment(to) : "now"),
    h("td", {}, visible(localTimes(text))),
  );
}
