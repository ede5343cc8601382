// Keeps a Lanes up to date from the server, across lost connections.
import * as api from "./api.js";

const pause = (length) => new Promise((resolve) => setTimeout(resolve, length));

function untilVisible(signal) {
  return new Promise((resolve) => (document.hidden ? document.addEventListener("visibilitychange", resolve, { once: true, signal }) : resolve()));
}

/** follow calls report({current, error, skew}) after each batch and each failure, until signal aborts or the server refuses. */
export async function follow(namespace, lanes, signal, report) {
  for (let resume = "", failures = 0; !signal.aborted;) {
    await untilVisible(signal);
    // Browsers allow six connections to a server, so a hidden tab gives its own up.
    const connection = new AbortController();
    const either = AbortSignal.any([signal, connection.signal]);
    document.addEventListener("visibilitychange", () => connection.abort(), { signal: either });
    try {
      lanes.reconnect();
      for await (const batch of api.stream("timeline", { namespace, after: resume }, either)) {
        if (batch.error) throw new Error(batch.error);
        lanes.add(batch);
        resume = batch.resume ?? resume;
        failures = 0;
        report({ current: batch.current, skew: batch.now - Date.now() });
      }
      await pause(200);
    } catch (error) {
      if (either.aborted) continue;
      report({ error: error instanceof TypeError ? new Error("The connection to decklog was lost.") : error });
      if ([400, 401, 403].includes(error.status)) return;
      await pause(Math.min(500 * 2 ** failures++, 10_000));
    } finally {
      connection.abort();
    }
  }
}
