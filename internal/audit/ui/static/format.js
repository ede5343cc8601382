// Times, counts and names as people read and type them. Times are milliseconds since 1970, shown in the browser's zone.

export const second = 1000,
  minute = 60 * second,
  hour = 60 * minute,
  day = 24 * hour;
const units = { w: 7 * day, d: day, h: hour, m: minute, s: second };
const pad = (number, width = 2) => String(number).padStart(width, "0");

export const iso = (time) => new Date(time).toISOString();

export function date(time) {
  const d = new Date(time);
  return `${d.getFullYear()}-${pad(d.getMonth() + 1)}-${pad(d.getDate())}`;
}

export function clock(time, precise) {
  const d = new Date(time);
  return `${pad(d.getHours())}:${pad(d.getMinutes())}:${pad(d.getSeconds())}${precise ? `.${pad(d.getMilliseconds(), 3)}` : ""}`;
}

export const moment = (time, precise) => `${date(time)} ${clock(time, precise)}`;

/** localTimes puts the times in a sentence from the server into the browser's zone. */
export const localTimes = (text) => text.replace(/\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d)/g, (time) => moment(Date.parse(time)));

export function zone(time = Date.now()) {
  return new Intl.DateTimeFormat("en", { timeZoneName: "short" }).formatToParts(time).find((part) => part.type === "timeZoneName").value;
}

export function duration(length) {
  for (const name of ["d", "h", "m"]) if (length >= 2 * units[name]) return `${Math.floor(length / units[name])}${name}`;
  return `${Math.max(0, Math.round(length / second))}s`;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

const hiding = /(?!\t)[\p{Control}\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff]/gu;

/** visible spells out characters that would hide or reorder the text around them. */
export function visible(text) {
  return text.replace(hiding, (c) => `\\u${pad(c.charCodeAt(0).toString(16), 4)}`);
}

export const timeForms = "Give a time such as 2026-12-25 14:30, a date, or an age such as 90m or 3d.";

/**
 * parseTime reads RFC 3339, a time, a date or an age, and returns NaN for anything else. With `end`, a date includes all of that day.
 * A time without a zone is in UTC, so that a link means the same everywhere, or with `local` in the browser's zone.
 */
export function parseTime(written, now, { end, local } = {}) {
  const text = written.trim().toLowerCase();
  if (text === "now") return now;
  const age = text.match(/^-?((?:\d+(?:\.\d+)? ?[wdhms] ?)+)(?:ago)?$/);
  if (age) {
    const length = [...age[1].matchAll(/([\d.]+) ?(\w)/g)].reduce((sum, [, number, unit]) => sum + number * units[unit], 0);
    return length <= now ? now - length : NaN;
  }
  const parts = text.match(/^(\d{4}-\d\d-\d\d)(?:[t ](\d\d?:\d\d)(:\d\d(?:\.\d+)?)? ?(z|utc|[+-]\d\d:\d\d)?)?$/);
  if (!parts) return NaN;
  const [, calendar, time, seconds = "", offset = local ? "" : "z"] = parts;
  // Date.parse would turn the 31st of February into a day in March.
  if (new Date(calendar).toJSON()?.slice(0, 10) !== calendar) return NaN;
  const timeOfDay = time?.padStart(5, "0") ?? (end ? "23:59:59.999" : "00:00");
  return Date.parse(`${calendar}T${timeOfDay}${seconds}${offset.replace(/utc|z/, "Z")}`);
}

/** typedTime shows a route's time in the form that a person would type. */
export function typedTime(text = "", end = false) {
  const time = /^\d{4}-/.test(text) ? parseTime(text, 0, { end }) : NaN;
  return Number.isNaN(time) ? text : moment(time, time % second !== 0);
}

/** author says who made a change, and never passes a tool off as a person. */
export function author({ user, impersonator, manager }) {
  if (impersonator) return visible(`${impersonator} as ${user}`);
  return visible(user || (manager ? `${manager} (field manager)` : "unknown"));
}
