// Keeps a Lanes up to date from the server, across lost connections.
import * as api from "./api.js";
import { second } from "./format.js";

// A live timeline sends a line every two seconds. After this long without one, the connection is given up.
const longestSilence = 15 * second;

/** follow calls report({current, error, skew}) after each batch and each failure, until signal aborts or the server refuses. */
export async function follow(namespace, lanes, signal, report) {
  let resume = "",
    failures = 0,
    overdue = 0;
  const silent = () => signal.aborted || report({ error: new Error("decklog does not answer.") });
  for (let wait = 0; ; ) {
    await api.pause(wait, signal);
    if (signal.aborted) return;
    // Browsers allow six connections to a server, so a hidden tab gives its own up.
    const connection = new AbortController();
    const either = AbortSignal.any([signal, connection.signal]);
    document.addEventListener("visibilitychange", () => connection.abort(), { signal: either });
    let hopeless = 0;
    wait = 200;
    try {
      lanes.reconnect();
      for await (const batch of api.stream("timeline", { namespace, after: resume }, either)) {
        if (batch.error) throw new Error(batch.error);
        lanes.add(batch);
        resume = batch.resume ?? resume;
        failures = 0;
        report({ current: batch.current, skew: batch.now - Date.now() });
        clearTimeout(overdue);
        clearTimeout(hopeless);
        // Reading what is stored may take any time.
        if (!batch.current) continue;
        overdue = setTimeout(silent, api.patience);
        hopeless = setTimeout(() => connection.abort(), longestSilence);
      }
    } catch (error) {
      if (either.aborted) continue;
      clearTimeout(overdue);
      report({ error: error instanceof TypeError ? new Error("The connection to decklog was lost.") : error });
      if (api.isRefusal(error)) return;
      wait = api.retryDelay(failures++);
    } finally {
      clearTimeout(hopeless);
      connection.abort();
    }
  }
}
