// Two views with one shape, a table of objects beside the open record: a namespace as it was, and two moments compared.
import * as api from "./api.js";
import { choice, kindNames, matcher, nameFilter, timeInput } from "./controls.js";
import { detailPane } from "./detail.js";
import { badge, caveats, empty, failure, fill, h, hasModifier, isTyping, loading } from "./dom.js";
import { count, localTimes, moment, visible } from "./format.js";
import { saveSoon, step } from "./route.js";

const rowsAtOnce = 500;
const moments = { placeholder: "now", end: true, sequences: true };

export function stateView(namespace, signal) {
  return objectsView(namespace, signal, {
    inputs: [timeInput("at", "At", moments)],
    ask: ({ at }) => ["state", { at }],
    fixedTimes: ({ until }) => ({ at: until }),
    when: ({ until }) => `at ${until}`,
    headline: (rows) => count(rows.length, "object"),
    nothing: ({ caveats }, among) =>
      empty("No objects at that moment", caveats ? `The log shows none${among}.` : `The namespace had none${among}.`),
    columns: ["Last record", "Seen"],
    cells: (row) => [badge(row.type), moment(row.time)],
    record: ({ sequence }) => ({ sequence }),
    firstTab: "manifest",
  });
}

export function compareView(namespace, signal) {
  const tally = (rows) =>
    Object.entries(Object.groupBy(rows, (row) => row.verdict)).map(([verdict, { length }]) =>
      badge(verdict, `${length.toLocaleString("en")} ${verdict}`),
    );
  return objectsView(namespace, signal, {
    inputs: [timeInput("since", "From", { placeholder: "an hour ago", sequences: true }), timeInput("until", "To", moments)],
    ask: ({ since, until }) => ["compare", { since: since || "1h", until }],
    fixedTimes: ({ since, until }) => ({ since, until }),
    when: ({ since, until }) => `from ${since} to ${until}`,
    headline: (rows) => [count(rows.length, "difference"), tally(rows)],
    nothing: ({ caveats }, among) =>
      empty(
        "No differences",
        caveats ? `The log shows none${among}.` : `Every object${among} was the same at both moments.`,
        "One that came and went in between is on the timeline.",
      ),
    columns: ["Difference", "State as of"],
    cells: (row) => [badge(row.verdict), moment(row.time)],
    record: ({ sequence, before, verdict }) => ({ sequence, before: String(before ?? 0), verdict }),
    firstTab: "diff",
  });
}

function objectsView(namespace, signal, view) {
  const kind = choice("kind", "Kind", "All kinds"),
    name = nameFilter();
  const list = h("div.list", { tabindex: 0, "data-keys": true });
  const close = () => {
    step({ change: "" });
    list.focus();
  };
  const detail = detailPane(namespace, signal, { close, firstTab: view.firstTab });
  const element = h(
    "div.view",
    {},
    h(
      "div.toolbar",
      {},
      [name, kind, ...view.inputs].map((control) => control.element),
    ),
    h("div.split", {}, h("div.primary-pane", {}, list), detail.element),
  );
  const fresh = api.latest(signal);
  let route = {},
    asked = "",
    answer = null,
    drawn = "",
    rows = [],
    body = null,
    more = null,
    nameOf = null;

  async function load() {
    const [path, parameters] = view.ask(route),
      request = fresh();
    [answer, drawn, rows] = [null, "", []];
    fill(list, loading());
    const loaded = await api.load(path, { namespace, ...parameters }, request, (error) => fill(list, failure(error)));
    if (!loaded) return;
    answer = loaded;
    nameOf = kindNames(answer.objects);
    draw();
    saveSoon();
  }

  function extend(atLeast) {
    const from = body.children.length;
    body.append(
      ...rows.slice(from, Math.max(atLeast, from + rowsAtOnce)).map((row) =>
        h(
          "tr",
          { onclick: () => step({ change: row.sequence }) },
          h("td.muted", {}, visible(nameOf(row))),
          h("td.name", {}, visible(row.name)),
          view.cells(row).map((cell) => h("td.tight", {}, cell)),
        ),
      ),
    );
    fill(more, `Show more (${count(rows.length - body.children.length, "object")} left)`).hidden = body.children.length === rows.length;
  }

  function drawTable() {
    rows = answer.objects.filter(matcher(route));
    [body, more] = [h("tbody"), h("button.more", { onclick: () => extend(0) })];
    extend(0);
    const among = answer.limited ? " among the kinds that you may list" : "";
    const none = answer.objects.length ? empty("Nothing matches", `No object${among} fits these filters.`) : view.nothing(answer, among);
    fill(
      list,
      caveats(answer.caveats),
      rows.length === 0
        ? none
        : [
            h("h1.headline", {}, view.headline(rows), h("span.muted", {}, localTimes(view.when(answer)), among)),
            h(
              "table.choosable",
              {},
              h(
                "thead",
                {},
                h(
                  "tr",
                  {},
                  ["Kind", "Name", ...view.columns].map((title) => h("th", {}, title)),
                ),
              ),
              body,
            ),
            more,
          ],
    );
  }

  const chosen = () => rows.findIndex((row) => String(row.sequence) === route.change);

  function draw() {
    kind.update(route, new Set(answer?.objects.map(nameOf)));
    const filters = JSON.stringify([route.kind, route.name]);
    if (answer && drawn !== filters) {
      drawn = filters;
      drawTable();
    }
    const index = chosen();
    detail.show(index >= 0 && view.record(rows[index]), route.tab);
    body?.querySelector("[aria-current]")?.removeAttribute("aria-current");
    if (index < 0) return;
    if (index >= body.children.length) extend(index + 1);
    body.children[index].setAttribute("aria-current", "true");
    body.children[index].scrollIntoView({ block: "nearest" });
  }

  addEventListener(
    "keydown",
    (event) => {
      if (isTyping(event) || hasModifier(event) || event.target.closest?.("dialog")) return;
      if (event.key === "Escape") return close();
      const by = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
      if (!by || event.target.closest?.(".detail .body")) return;
      event.preventDefault();
      if (rows[chosen() + by]) step({ change: rows[chosen() + by].sequence }, "moving");
    },
    { signal },
  );

  return {
    element,
    fixedTimes: () => answer && view.fixedTimes(answer),
    update(next) {
      route = next;
      for (const control of [name, ...view.inputs]) control.update(route);
      const question = JSON.stringify(view.ask(route));
      if (question !== asked) {
        asked = question;
        load();
      }
      draw();
    },
  };
}
