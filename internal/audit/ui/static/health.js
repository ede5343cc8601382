// Keeps the badge in the top bar true, and notices when the viewer's rights change.
import * as api from "./api.js";
import { badge, fill } from "./dom.js";
import { count, second } from "./format.js";
import { link } from "./route.js";

const interval = 3 * second;

function summary({ kinds, collector, recording, behind }) {
  const failing = kinds.filter(({ state }) => state === "failing").length;
  if (collector.state === "unknown" && !kinds.length) return ["excluded", "Coverage unknown"];
  if (!recording) return ["excluded", "Not being recorded"];
  if (collector.state === "silent" || collector.state === "stopped") return ["failing", `Collector ${collector.state}`];
  if (failing) return ["failing", `${count(failing, "kind")} failing`];
  if (behind) return ["failing", "Not up to date"];
  return ["covered", `Recording ${count(kinds.filter(({ state }) => state === "covered").length, "kind")}`];
}

/** watchHealth fills slot until signal aborts. It calls rightsChanged when what is on the page may no longer be what the viewer may see. */
export async function watchHealth(namespace, slot, signal, rightsChanged) {
  let shown = "",
    rights;
  function show([tone, text], reason = "") {
    slot.title = reason;
    if (text !== shown) fill(slot, link("a", { namespace, view: "coverage" }, badge(tone, text)));
    shown = text;
  }
  const unknown = (reason) => signal.aborted || show(["failing", "Recording unknown"], reason);
  while (!signal.aborted) {
    const overdue = setTimeout(unknown, api.patience, "decklog does not answer.");
    let next = rights;
    try {
      const health = await api.get("health", { namespace }, AbortSignal.any([signal, AbortSignal.timeout(60 * second)]));
      show(summary(health));
      next = health.rights;
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 403) {
        show(["excluded", "Not allowed"], error.message);
        next = "none";
      } else unknown(error.message);
    } finally {
      clearTimeout(overdue);
    }
    if (rights !== undefined && next !== rights) rightsChanged();
    rights = next;
    await api.pause(interval, signal);
  }
}
