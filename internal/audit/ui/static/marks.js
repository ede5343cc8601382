// What a change looks like on its lane, and which changes are so close that they share a mark. Nothing here touches the page.
import { count } from "./format.js";

// Changes within this many pixels share a mark.
const spacing = 18;
// A mark stands for the change whose look comes last here, and for the earliest of those.
const looks = ["snapshot", "status", "updated", "started", "created", "trouble", "stopped", "deleted"];

/** lookOf is a change's type, except for an update that shows a Pod in new trouble or that changed only the status. */
export function lookOf({ type, digest, trouble, previous }) {
  if (type !== "updated") return type;
  const earlier = previous?.trouble;
  const restarted = previous?.digest !== undefined && trouble?.restarts > (earlier?.restarts ?? 0);
  if (restarted || (trouble?.now && trouble.now !== earlier?.now)) return "trouble";
  return digest && digest === previous?.digest ? "status" : type;
}

export const lookName = (look) => (look === "status" ? "status only" : look);

/** troubleText is such as: CrashLoopBackOff, last exit OOMKilled, 3 restarts. */
export function troubleText({ now, earlier, restarts }) {
  return [now, earlier && `last exit ${earlier}`, restarts && count(restarts, "restart")].filter(Boolean).join(", ");
}

/** troubleIn names in a word or two the worst that a lane went through in a time range, or is empty. */
export function troubleIn(changes, { from, to }) {
  let worst = "";
  changes.forEach((change, i) => {
    const { time, trouble } = change;
    if (!trouble || time > to || change.type === "deleted") return;
    const lasted = trouble.now && (changes[i + 1]?.time ?? Infinity) >= from;
    if (!lasted && (time < from || lookOf(change) !== "trouble")) return;
    // A kill for lack of memory is the cause, and a crash loop only its result.
    if (worst === "OOMKilled" || `${trouble.now} ${trouble.earlier}`.includes("OOMKilled")) worst = "OOMKilled";
    else worst = trouble.now || worst || "Restarted";
  });
  return worst;
}

/** marksOf groups a lane's changes that are in view into {changes, shapes}. Each shape is {change, x}, and opens that change. */
export function marksOf(changes, scale) {
  const groups = [];
  for (const change of changes) {
    const x = scale.x(change.time),
      weight = looks.indexOf(lookOf(change)),
      last = groups.at(-1);
    if (x < -spacing || x > scale.width + spacing) continue;
    if (!last || Math.abs(x - last.x) >= spacing) {
      groups.push({ changes: [change], lead: change, x, weight });
      continue;
    }
    last.changes.push(change);
    if (weight > last.weight) Object.assign(last, { lead: change, x, weight });
  }
  return groups.map(({ changes, lead, x }) => {
    // Neither a deletion nor a creation may hide the other, so they stand side by side.
    const creation = lead.type === "deleted" && changes.findLast((change) => change.type === "created");
    if (!creation) return { changes, shapes: [{ change: lead, x }] };
    const [first, second] = creation.sequence < lead.sequence ? [creation, lead] : [lead, creation];
    return {
      changes,
      shapes: [
        { change: first, x: x - 5 },
        { change: second, x: x + 5 },
      ],
    };
  });
}
