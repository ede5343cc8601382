// The timeline view: filters, the chart, the open change, and the keys that move among them.
import * as api from "./api.js";
import { chart } from "./chart.js";
import { choice, nameFilter, timeInput } from "./controls.js";
import { detailPane } from "./detail.js";
import { badge, caveats, empty, failure, fill, h, hasModifier, isTyping, loading } from "./dom.js";
import { follow } from "./feed.js";
import { clock, count, day, duration, iso, moment, parseTime, second, timeForms } from "./format.js";
import { Lanes } from "./lanes.js";
import { lookName } from "./marks.js";
import { link, saveSoon, step } from "./route.js";

const presets = [
  ["15m", "15m"],
  ["1h", "1h"],
  ["24h", "24h"],
  ["7d", "7d"],
  ["", "All"],
];
const keyed = ["created", "updated", "status", "trouble", "deleted", "snapshot", "inferred", "gap", "delayed", "not recorded"];
const connections = { lost: ["failing", "Reconnecting…"], live: ["live", "Live"], loading: ["excluded", "Loading…"] };

export function timelineView(namespace, signal) {
  const lanes = new Lanes(),
    folded = new Set();
  let route = {},
    feed = { skew: 0 },
    loaded = false,
    scene = null,
    active = null,
    picked = [],
    frame = 0,
    revealed = null,
    shown = "";

  const kind = choice("kind", "Kind", "All kinds"),
    user = choice("user", "User", "Anyone"),
    name = nameFilter();
  const from = timeInput("from", "From", { placeholder: "the beginning" }),
    to = timeInput("to", "To", { placeholder: "now", end: true });
  const ranges = presets.map(([age, label]) => h("button", { onclick: () => step({ from: age, to: "" }) }, label));
  const status = h("span.status", { role: "status" }),
    message = h("div.overlay"),
    pickBar = h("div.picked", { hidden: true });
  const plot = chart({ open, openLane, fold, pick, zoom, pan }, signal);
  const detail = detailPane(namespace, signal, { close, move: moveChange });
  const legend = keyed.map((look) => h("span.key", { "data-tone": look }, lookName(look)));
  const toNow = h("button", { name: "to-now", onclick: () => step({ to: "" }) }, "Up to now");
  const notes = h("div.notes"),
    fresh = api.latest(signal);
  const element = h(
    "div.view",
    {},
    h(
      "div.toolbar",
      {},
      [name, kind, user, from, to].map((control) => control.element),
      h("div.segments", { role: "group", "aria-label": "Time range" }, ranges),
      toNow,
      h("span.spacer"),
      status,
    ),
    h(
      "div.split",
      {},
      h(
        "div.primary-pane",
        {},
        plot.element,
        message,
        notes,
        pickBar,
        h("footer", {}, legend, h("span.spacer"), h("span.hint", {}, "Click to pick a moment, drag to pick two")),
      ),
      detail.element,
    ),
  );

  const now = () => Math.max(Date.now() + feed.skew, lanes.last);
  const selected = () => lanes.changes.get(Number(route.change));
  const rowIndex = (lane) => scene.rows.findIndex((row) => row.lane === lane);

  function timeWindow() {
    const end = route.to ? parseTime(route.to, now(), { end: true }) : now();
    return { from: route.from ? parseTime(route.from, now()) : Math.min(lanes.first, end - 10 * second), to: end };
  }

  function fixedTimes() {
    const { from, to } = timeWindow();
    return from < to ? { from: route.from && iso(from), to: iso(to) } : {};
  }

  function schedule() {
    frame ||= requestAnimationFrame(draw);
  }

  function draw() {
    cancelAnimationFrame(frame);
    frame = 0;
    if (signal.aborted) return;
    const asked = timeWindow(),
      valid = asked.from < asked.to;
    const window = valid ? asked : { from: now() - day, to: now() };
    const gaps = [...lanes.gaps.values()],
      gapsByResource = Map.groupBy(gaps, (gap) => gap.resource);
    const arrived = selected() && revealed !== selected();
    if (arrived) [revealed, active] = [selected(), selected().lane];
    scene = {
      ...lanes.rows(route, window, folded),
      window,
      active,
      picked,
      now: now(),
      selected: selected(),
      unrecorded: lanes.unrecorded(),
      // The resource * stands for a whole API group.
      gapsOf: (lane) => [lane.resource, lane.group ? `*.${lane.group}` : "*"].flatMap((resource) => gapsByResource.get(resource) ?? []),
      mergedGaps: merge(gaps),
    };
    detail.show(route.change && { sequence: route.change }, route.tab, `${selected()?.author.user} ${lanes.recredits}`);
    plot.draw(scene);
    if (arrived) plot.reveal(rowIndex(active));
    kind.update(route, lanes.kinds());
    user.update(route, lanes.users);
    let records = 0;
    for (const { changes } of scene.matching) for (const { time } of changes) if (time >= window.from && time <= window.to) records++;
    fill(
      plot.summary,
      h("strong", {}, count(scene.matching.length, "object")),
      h("span.muted", {}, `${count(records, "record")} in ${duration(window.to - window.from)}`),
    );
    // The address follows what is shown, but not so often that it floods the browser's history.
    const showing = `${records} ${lanes.last}`;
    if (showing !== shown) saveSoon(shown ? 5 * second : undefined);
    shown = loaded ? showing : "";
    drawState(valid);
    // A timeline shades its gaps. But an empty one, or one user's changes, could still be taken for the whole truth.
    const doubtful = valid && loaded && lanes.changes.size > 0 && (route.user || !scene.rows.length);
    drawNotes(doubtful ? JSON.stringify([route.from, route.to, route.kind, route.user, lanes.gaps.size, lanes.recredits]) : "", window);
  }

  async function drawNotes(question, { from, to }) {
    if (question === (notes.dataset.question ?? "")) return;
    notes.dataset.question = question;
    const request = fresh();
    fill(notes);
    if (!question) return;
    const parameters = { namespace, since: route.from && iso(from), until: route.to && iso(to), kind: route.kind, user: route.user };
    const verdict = await api.load("check", parameters, request, (error) => fill(notes, caveats([error.message])));
    if (verdict) fill(notes, caveats(verdict.caveats));
  }

  // Redrawn only when it changes, so that a button is not replaced under the pointer.
  function drawState(valid) {
    const connection = feed.error ? "lost" : feed.current ? "live" : "loading";
    const situation = [connection, feed.error?.message, valid, loaded, lanes.changes.size > 0, scene.rows.length > 0].join();
    if (element.dataset.situation === situation) return;
    Object.assign(element.dataset, { situation, connection });
    const refused = feed.error && api.isRefusal(feed.error);
    fill(status, !refused && badge(...connections[connection]));
    status.title = feed.error?.message ?? "";
    const clear = h("button", { onclick: () => step({ kind: "", name: "", user: "", from: "", to: "" }) }, "Clear filters");
    message.toggleAttribute("data-see-through", !refused && valid && loaded && lanes.changes.size > 0);
    if (refused || (feed.error && !lanes.changes.size)) fill(message, failure(feed.error));
    else if (!valid) fill(message, empty("That time range cannot be shown", `From must come before To. ${timeForms}`, clear));
    else if (scene.rows.length) fill(message);
    else if (!loaded) fill(message, loading());
    else if (lanes.changes.size)
      fill(message, empty("Nothing matches", "No recorded change fits these filters in this time range.", clear));
    else
      fill(
        message,
        empty(
          `Nothing is recorded for ${namespace}`,
          "Check the name, or opt the namespace in. Changes appear here as they happen.",
          h("code.command", {}, "kubectl annotate namespace NAME watch-namespace=true"),
        ),
      );
  }

  function open(change, gesture) {
    if (change) step({ change: change.sequence }, gesture);
  }

  function close() {
    step({ change: "" });
    plot.focus();
  }

  function openLane(row) {
    active = row.lane;
    open((row.context ? row.lane : row).changes.findLast((change) => change.time <= scene.window.to));
    schedule();
  }

  function fold({ lane }) {
    if (!folded.delete(lane.key)) folded.add(lane.key);
    schedule();
  }

  function moveLane(by) {
    const index = Math.max(0, Math.min(scene.rows.length - 1, rowIndex(active) + by));
    const row = scene.rows[index],
      time = selected()?.time;
    if (!row) return;
    active = row.lane;
    if (time) open(row.changes.findLast((change) => change.time <= time) ?? row.changes[0], "moving");
    plot.reveal(index);
    schedule();
  }

  function moveChange(by) {
    const current = selected();
    // The open change can be on show before its lane has come.
    if (!current && route.change && !loaded) return;
    if (!current) return open((scene.rows[rowIndex(active)] ?? scene.rows[0])?.changes.at(by > 0 ? 0 : -1), "moving");
    // The open change's lane may be folded away or filtered out.
    const row = scene.rows[rowIndex(current.lane)],
      { changes } = row?.changes.length ? row : current.lane;
    const next =
      by > 0
        ? changes.find(({ sequence }) => sequence > current.sequence)
        : changes.findLast(({ sequence }) => sequence < current.sequence);
    open(next, "moving");
  }

  function show(start, end, gesture) {
    const length = Math.max(end - start, 50),
      from = Math.max(0, Math.min(start, now() - length));
    step({ from: iso(from), to: from + length >= now() - length / 100 ? "" : iso(from + length) }, gesture);
  }

  function zoom(factor, around = selected()?.time) {
    const { from, to } = scene.window;
    const centre = around >= from && around <= to ? around : (from + to) / 2;
    show(centre - (centre - from) * factor, centre + (to - centre) * factor, "zooming");
  }

  function pan(share) {
    const { from, to } = scene.window;
    show(from + (to - from) * share, to + (to - from) * share, "zooming");
  }

  // A picked change is named by its sequence, which is exact where two changes share a millisecond.
  function pick(moments) {
    picked = moments.map((each) => ({ ...each, time: Math.min(each.time, now()) })).sort((a, b) => a.time - b.time);
    const [a, b] = picked.map(({ time, sequence }) => (sequence ? `seq:${sequence}` : iso(time)));
    const base = { namespace, kind: route.kind, name: route.name };
    const zoomIn = () => {
      show(picked[0].time, picked[1].time);
      pick([]);
    };
    pickBar.hidden = !a;
    fill(
      pickBar,
      a && [
        h("span", {}, moment(picked[0].time), b && ` to ${(picked[1].time - picked[0].time < day ? clock : moment)(picked[1].time)}`),
        b
          ? [
              link("a.button.primary", { ...base, view: "compare", since: a, until: b }, "Compare"),
              h("button", { onclick: zoomIn }, "Zoom in"),
            ]
          : [
              link("a.button.primary", { ...base, view: "state", at: a }, "See it as it was"),
              link("a.button", { ...base, view: "compare", since: a }, "Compare with now"),
            ],
        h("button.quiet.icon", { onclick: () => pick([]), "aria-label": "Drop the picked moments" }, "×"),
      ],
    );
    schedule();
  }

  const onActive = (action) => () => scene.rows[rowIndex(active)] && action(scene.rows[rowIndex(active)]);
  const keys = {
    ArrowDown: () => moveLane(1),
    ArrowUp: () => moveLane(-1),
    j: () => moveLane(1),
    k: () => moveLane(-1),
    PageDown: () => moveLane(plot.pageSize()),
    PageUp: () => moveLane(-plot.pageSize()),
    Home: () => moveLane(-Infinity),
    End: () => moveLane(Infinity),
    ArrowRight: () => moveChange(1),
    ArrowLeft: () => moveChange(-1),
    Enter: onActive(openLane),
    " ": onActive(fold),
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    0: () => step({ from: "", to: "" }),
    "[": () => pan(-0.25),
    "]": () => pan(0.25),
    m: () => selected() && pick([...picked.slice(-1), { time: selected().time, sequence: selected().sequence }]),
    Escape: () => {
      pick([]);
      close();
    },
  };
  addEventListener(
    "keydown",
    (event) => {
      const ownedElsewhere =
        event.target.closest?.("dialog") ||
        (event.key !== "Escape" && event.target.closest?.(".detail .body")) ||
        (["Enter", " "].includes(event.key) && event.target.closest?.("button, a"));
      if (!keys[event.key] || event.defaultPrevented || isTyping(event) || hasModifier(event) || ownedElsewhere) return;
      event.preventDefault();
      draw();
      keys[event.key]();
    },
    { signal },
  );

  follow(namespace, lanes, signal, (report) => {
    feed = { skew: feed.skew, ...report };
    loaded ||= Boolean(feed.current);
    if (loaded || feed.error) schedule();
    else fill(status, badge("excluded", `Loading… ${count(lanes.changes.size, "record")}`));
  });
  const ticker = setInterval(schedule, second);
  signal.addEventListener("abort", () => clearInterval(ticker));

  return {
    element,
    fixedTimes,
    update(next) {
      route = next;
      for (const control of [name, from, to]) control.update(route);
      for (const [i, button] of ranges.entries()) button.setAttribute("aria-pressed", !route.to && (route.from ?? "") === presets[i][0]);
      toNow.hidden = !route.to;
      schedule();
    },
  };
}

// One outage leaves a gap in every kind. The overview shows them as one.
function merge(gaps) {
  const merged = [];
  for (const gap of gaps.toSorted((a, b) => b.type.localeCompare(a.type) || a.from - b.from)) {
    const last = merged.at(-1);
    if (last?.type === gap.type && gap.from <= last.to) last.to = Math.max(last.to, gap.to);
    else merged.push({ ...gap });
  }
  return merged;
}
