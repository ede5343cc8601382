// The scrolling part of the timeline: a label and a lane for each row in view, and what the pointer does there.
import { badge, fill, h } from "./dom.js";
import { author, count, duration, moment, visible } from "./format.js";
import { ends } from "./lanes.js";
import { lookName, lookOf, marksOf, troubleIn, troubleText } from "./marks.js";
import { paintLanes, paintOverview, palette, rowHeight, Scale } from "./paint.js";

const reach = 11;

function describe(change, held) {
  const look = lookOf(change);
  const looks = [...Map.groupBy(held, lookOf)].map(([each, { length }]) => `${length.toLocaleString("en")} ${lookName(each)}`);
  return [
    h("div", {}, badge(look, lookName(look)), " ", moment(change.time)),
    change.trouble && h("div", {}, visible(troubleText(change.trouble))),
    h("div.muted", {}, change.inferred ? "Inferred by comparing" : change.type !== "snapshot" && author(change.author)),
    held.length > 1 && h("div.muted", {}, `${count(held.length, "record")} here: ${looks.join(", ")}`),
  ];
}

/** chart reports to actions.open(change), .openLane(row), .fold(row), .pick(moments), .zoom(factor, time) and .pan(share). */
export function chart(actions, signal) {
  const summary = h("div.summary");
  const overview = h("canvas.overview", { "aria-hidden": "true" });
  const canvas = h("canvas.lanes", { "aria-hidden": "true" });
  const labels = h("div.labels");
  const viewport = h("div.viewport", {}, labels, canvas);
  const extent = h("div.extent", {}, viewport);
  const scroller = h("div.scroller", { role: "tree", "aria-label": "Objects and their changes", tabindex: 0, "data-keys": true }, extent);
  const tooltip = h("div.tooltip", { hidden: true });
  const element = h("div.chart", {}, h("div.axis", {}, summary, overview), scroller, tooltip);
  let scene = null,
    colours = palette(),
    drag = null,
    pointer = null,
    shown = new Map();

  function draw(next = scene) {
    if (!next) return;
    extent.style.height = `${Math.max(next.rows.length * rowHeight, scroller.clientHeight)}px`;
    viewport.style.height = `${scroller.clientHeight}px`;
    overview.style.width = `${canvas.clientWidth}px`;
    scene = { ...next, colours, scale: new Scale(next.window, canvas.clientWidth) };
    paintOverview(overview, scene);
    drawRows();
  }

  // Labels are kept while they stay in view: a click needs its element to outlive a redraw.
  function drawRows() {
    const { scrollTop, clientHeight } = scroller;
    const first = Math.floor(scrollTop / rowHeight),
      kept = new Map();
    scroller.removeAttribute("aria-activedescendant");
    scene.rows.slice(first, first + Math.ceil(clientHeight / rowHeight) + 1).forEach((row, i) => {
      const gone = ends(row.lane.changes.at(-1) ?? {}),
        trouble = troubleIn(row.lane.changes, scene.window);
      const key = [first + i, row.depth, row.context, row.foldable, row.folded, gone, trouble, row.lane.kindName, row.lane.key].join();
      const label = shown.get(key) ?? labelFor(row, first + i, gone, trouble);
      label.style.top = `${(first + i) * rowHeight - scrollTop}px`;
      label.setAttribute("aria-selected", row.lane === scene.active);
      if (row.lane === scene.active) scroller.setAttribute("aria-activedescendant", label.id);
      kept.set(key, label);
    });
    for (const [key, label] of shown) if (!kept.has(key)) label.remove();
    for (const [i, label] of [...kept.values()].entries()) {
      if (labels.children[i] !== label) labels.insertBefore(label, labels.children[i] ?? null);
    }
    shown = kept;
    paintLanes(canvas, scene, scrollTop);
    // What is under a resting pointer changes too.
    if (!tooltip.hidden) explain(pointer);
  }

  function labelFor({ lane, depth, context, foldable, folded }, index, gone, trouble) {
    const onclick = (event) => actions[foldable && event.target.matches(".fold") ? "fold" : "openLane"](scene.rows[index]);
    const name = [...visible(lane.name)];
    const text = h(
      "div.label",
      { title: visible(`${lane.kindName} ${lane.name}`), onclick },
      h("span.fold"),
      h("span.kind", {}, visible(lane.kindName)),
      // Generated names differ at the end, so a long one loses its middle.
      h("span.name", {}, h("span.stem", {}, name.slice(0, -6).join("")), name.slice(-6).join("")),
      trouble && badge("trouble", visible(trouble)),
    );
    text.style.setProperty("--depth", Math.min(depth, 6));
    return h(
      "div.row",
      {
        id: `lane-${index}`,
        role: "treeitem",
        "aria-level": depth + 1,
        "aria-expanded": foldable && String(!folded),
        "data-context": context,
        "data-gone": gone,
      },
      text,
    );
  }

  function under({ target, offsetX, offsetY }) {
    const { scale } = scene;
    const row = target === canvas ? scene.rows[Math.floor((offsetY + scroller.scrollTop) / rowHeight)] : null;
    let change = null,
      held = [],
      nearest = reach;
    for (const mark of marksOf(row?.changes ?? [], scale)) {
      for (const shape of mark.shapes) {
        const distance = Math.abs(shape.x - offsetX);
        if (distance <= nearest) [change, held, nearest] = [shape.change, mark.changes, distance];
      }
    }
    const covers = ({ from, to }) => offsetX >= scale.x(from) - 1 && offsetX <= scale.x(to) + 2;
    const gaps = target === canvas ? row && scene.gapsOf(row.lane) : scene.mergedGaps;
    return { change, held, gap: gaps?.find(covers), unrecorded: scene.unrecorded.some(covers), time: scale.time(offsetX) };
  }

  function explain(event) {
    const { change, held, gap, unrecorded, time } = under(event);
    event.target.style.cursor = change ? "pointer" : "";
    if (change) fill(tooltip, describe(change, held));
    else if (gap)
      fill(
        tooltip,
        h("div", {}, badge(gap.type), ` ${moment(gap.from)}, for ${duration(gap.to - gap.from)}`),
        h("div.muted", {}, gap.reason),
      );
    else fill(tooltip, moment(time), unrecorded && h("div.muted", {}, "The namespace was not being recorded."));
    tooltip.hidden = false;
    tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8)}px`;
  }

  for (const surface of [canvas, overview]) {
    surface.addEventListener("pointerdown", (event) => {
      if (event.button !== 0 || !scene) return;
      drag = { x: event.offsetX, ...under(event) };
      surface.setPointerCapture(event.pointerId);
    });
    surface.addEventListener("pointermove", (event) => {
      if (!scene) return;
      const { target, offsetX, offsetY, clientX, clientY } = event;
      pointer = { target, offsetX, offsetY, clientX, clientY };
      explain(pointer);
      if (drag) drag.moved ||= Math.abs(event.offsetX - drag.x) > 4;
      if (drag?.moved) actions.pick([{ time: drag.time }, { time: scene.scale.time(event.offsetX) }]);
    });
    surface.addEventListener("pointerup", (event) => {
      if (drag?.change && !drag.moved) actions.open(drag.change);
      else if (drag && !drag.moved) actions.pick([...(event.shiftKey ? scene.picked.slice(0, 1) : []), { time: drag.time }]);
      drag = null;
      tooltip.hidden = true;
    });
    surface.addEventListener("pointercancel", () => (drag = null));
    surface.addEventListener("pointerleave", () => (tooltip.hidden = true));
    surface.addEventListener(
      "wheel",
      (event) => {
        if (!event.ctrlKey && !event.metaKey && !event.shiftKey) return;
        event.preventDefault();
        if (event.shiftKey) actions.pan((event.deltaX || event.deltaY) / scene.scale.width);
        else actions.zoom(Math.exp(event.deltaY / 200), scene.scale.time(event.offsetX));
      },
      { passive: false },
    );
  }

  scroller.addEventListener("scroll", () => scene && drawRows());
  const observer = new ResizeObserver(() => draw());
  observer.observe(scroller);
  signal.addEventListener("abort", () => observer.disconnect());
  addEventListener(
    "theme",
    () => {
      colours = palette();
      draw();
    },
    { signal },
  );

  return {
    element,
    summary,
    draw,
    pageSize: () => Math.floor(scroller.clientHeight / rowHeight),
    focus: () => scroller.focus(),
    reveal(index) {
      const top = index * rowHeight;
      if (index >= 0) scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + rowHeight - scroller.clientHeight));
    },
  };
}
