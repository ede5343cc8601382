// Draws the timeline's two canvases. Only the rows in view are drawn.
import { clock, date, day, hour, minute, second } from "./format.js";
import { ends } from "./lanes.js";
import { lookOf, marksOf } from "./marks.js";

export const rowHeight = 28;
const margin = 18;
const steps = [
  ...[10, 50, 100, 500],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * second),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * minute),
  ...[1, 2, 3, 6, 12].map((n) => n * hour),
  ...[1, 2, 7, 14, 30, 90, 365].map((n) => n * day),
];

/** Scale maps times to pixels. */
export class Scale {
  constructor({ from, to }, width) {
    Object.assign(this, { from, to, width, perTime: Math.max(1, width - 2 * margin) / (to - from) });
  }

  x(time) {
    return margin + (time - this.from) * this.perTime;
  }
  clamped(time) {
    return Math.max(-margin, Math.min(this.width + margin, this.x(time)));
  }
  time(x) {
    return Math.round(this.from + (x - margin) / this.perTime);
  }

  ticks() {
    const step = steps.find((length) => length * this.perTime >= 80) ?? 110 / this.perTime;
    const offset = new Date(this.from).getTimezoneOffset() * minute;
    const ticks = [];
    for (let time = Math.ceil((this.from - offset) / step) * step + offset; time <= this.to; time += step) {
      const text = clock(time, step < second);
      ticks.push({
        x: Math.round(this.x(time)),
        label: step >= day || text === "00:00:00" ? date(time) : step >= minute ? text.slice(0, 5) : text,
      });
    }
    return ticks;
  }
}

/** palette reads the theme's colours from the style sheet. */
export function palette() {
  const style = getComputedStyle(document.documentElement);
  const names = [
    "created",
    "updated",
    "status",
    "trouble",
    "deleted",
    "snapshot",
    "gap",
    "delayed",
    "surface",
    "line",
    "life",
    "muted",
    "text",
    "accent",
  ];
  return {
    stamps: new Map(),
    font: `11px ${style.fontFamily}`,
    smallFont: `600 9px ${style.fontFamily}`,
    ...Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)])),
  };
}

function prepare(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function box(pen, colour, alpha, x, y, width, height) {
  Object.assign(pen, { fillStyle: colour, globalAlpha: alpha });
  pen.fillRect(x, y, width, height);
  pen.globalAlpha = 1;
}

function shade(pen, scale, { from, to }, colour, y, height) {
  const x = scale.clamped(from),
    width = Math.max(2, scale.clamped(to) - x);
  box(pen, colour, 0.2, x, y, width, height);
}

// Each look has its own shape, so that colour is never the only sign.
function shape(pen, colours, look, inferred, x, y) {
  const colour = colours[look] ?? colours.text;
  pen.beginPath();
  if (look === "created")
    for (const [dx, dy] of [
      [0, -6],
      [6, 0],
      [0, 6],
      [-6, 0],
    ])
      pen.lineTo(x + dx, y + dy);
  else if (look === "trouble")
    for (const [dx, dy] of [
      [0, -7],
      [7, 5],
      [-7, 5],
    ])
      pen.lineTo(x + dx, y + dy);
  else if (look === "status") pen.roundRect(x - 2, y - 5, 4, 10, 2);
  else if (look === "deleted") pen.rect(x - 4.5, y - 4.5, 9, 9);
  else if (look === "updated") pen.arc(x, y, 4.5, 0, 2 * Math.PI);
  else if (look === "snapshot") pen.arc(x, y, 3.5, 0, 2 * Math.PI);
  else pen.rect(x - 2, y - 7, 4, 14);
  pen.closePath();
  Object.assign(
    pen,
    inferred
      ? { fillStyle: colours.surface, strokeStyle: colour, lineWidth: 1.5 }
      : { fillStyle: colour, strokeStyle: colours.surface, lineWidth: 1 },
  );
  pen.fill();
  pen.stroke();
}

// Copying a small picture costs far less than filling and stroking a path, a thousand times a frame.
function stamp(pen, colours, name, x, y, draw) {
  const size = Math.ceil(20 * devicePixelRatio),
    key = `${name} ${size}`;
  if (!colours.stamps.has(key)) {
    const picture = Object.assign(document.createElement("canvas"), { width: size, height: size }),
      picturePen = picture.getContext("2d");
    picturePen.scale(size / 20, size / 20);
    draw(picturePen, 10);
    colours.stamps.set(key, picture);
  }
  pen.drawImage(colours.stamps.get(key), Math.round(x) - 10, Math.round(y) - 10, 20, 20);
}

function mark(pen, colours, change, x, y) {
  const look = lookOf(change),
    { inferred } = change;
  stamp(pen, colours, `${look} ${inferred}`, x, y, (picturePen, centre) => shape(picturePen, colours, look, inferred, centre, centre));
}

function tally(pen, colours, number, x, y) {
  const text = number > 99 ? "99+" : String(number);
  stamp(pen, colours, text, x, y, (picturePen, centre) => {
    Object.assign(picturePen, { font: colours.smallFont, fillStyle: colours.muted, textAlign: "center" }).fillText(
      text,
      centre,
      centre + 3,
      18,
    );
  });
}

function lifespans(pen, { scale, colours, now }, changes, y) {
  let born = null;
  const bar = (to) => box(pen, colours.life, 1, scale.clamped(born), y - 2, scale.clamped(to) - scale.clamped(born), 4);
  for (const change of changes) {
    born ??= change.time;
    if (!ends(change)) continue;
    bar(change.time);
    born = null;
  }
  if (born !== null) bar(now);
}

function troubles(pen, { scale, colours, now }, changes, y) {
  changes.forEach((change, i) => {
    if (!change.trouble?.now || ends(change)) return;
    const x = scale.clamped(change.time);
    box(pen, colours.trouble, 0.55, x, y - 2, scale.clamped(changes[i + 1]?.time ?? now) - x, 4);
  });
}

function marks(pen, { scale, colours }, all, y) {
  for (const { changes, shapes } of marksOf(all, scale)) {
    for (const { change, x } of shapes) mark(pen, colours, change, x, y);
    if (changes.length > 1) tally(pen, colours, changes.length, (shapes[0].x + shapes.at(-1).x) / 2, y - 10);
  }
}

function picks(pen, { scale, colours, picked }, height) {
  const xs = picked.map(({ time }) => Math.round(scale.clamped(time)));
  if (xs.length === 2) box(pen, colours.accent, 0.09, xs[0], 0, xs[1] - xs[0], height);
  for (const x of xs) box(pen, colours.accent, 1, x - 0.5, 0, 1.5, height);
}

export function paintLanes(canvas, scene, scrollTop) {
  const pen = prepare(canvas),
    height = canvas.clientHeight;
  const { scale, colours, rows, selected } = scene;
  for (const { x } of scale.ticks()) box(pen, colours.line, 0.6, x, 0, 1, height);
  for (const interval of scene.unrecorded) shade(pen, scale, interval, colours.snapshot, 0, height);
  if (!rows.length) for (const gap of scene.mergedGaps) shade(pen, scale, gap, colours[gap.type], 0, height);
  const first = Math.floor(scrollTop / rowHeight);
  rows.slice(first, first + Math.ceil(height / rowHeight) + 1).forEach((row, i) => {
    const top = (first + i) * rowHeight - scrollTop,
      y = top + rowHeight / 2 + 1;
    for (const gap of scene.gapsOf(row.lane)) shade(pen, scale, gap, colours[gap.type], top, rowHeight);
    lifespans(pen, scene, row.lane.changes, y);
    troubles(pen, scene, row.lane.changes, y);
    marks(pen, scene, row.changes, y);
    if (selected?.lane !== row.lane) return;
    const x = scale.x(selected.time);
    mark(pen, colours, selected, x, y);
    pen.beginPath();
    pen.arc(Math.round(x), Math.round(y), 9.5, 0, 2 * Math.PI);
    Object.assign(pen, { strokeStyle: colours.text, lineWidth: 1.5 }).stroke();
  });
  picks(pen, scene, height);
}

/** paintOverview draws the axis, every gap, and how many changes fell in each slice of time. */
export function paintOverview(canvas, scene) {
  const pen = prepare(canvas),
    height = canvas.clientHeight,
    floor = height - 20,
    slice = 5;
  const { scale, colours } = scene;
  for (const interval of scene.unrecorded) shade(pen, scale, interval, colours.snapshot, 0, floor);
  for (const gap of scene.mergedGaps) shade(pen, scale, gap, colours[gap.type], 0, floor);
  const counts = new Uint32Array(Math.ceil(scale.width / slice));
  for (const { changes } of scene.matching) {
    for (const { time, type } of changes) if (type !== "snapshot") counts[Math.floor(scale.x(time) / slice)]++;
  }
  const most = Math.max(...counts);
  counts.forEach((number, i) => {
    const bar = Math.max(2, (floor - 8) * Math.sqrt(number / most));
    if (number) box(pen, colours.updated, 0.6, i * slice, floor - bar, slice - 1, bar);
  });
  box(pen, colours.line, 1, 0, floor, scale.width, 1);
  Object.assign(pen, { font: colours.font, textAlign: "center", fillStyle: colours.muted });
  for (const { x, label } of scale.ticks()) {
    const half = pen.measureText(label).width / 2;
    if (x > half && x < scale.width - half) pen.fillText(label, x, height - 6);
  }
  picks(pen, scene, height);
}
