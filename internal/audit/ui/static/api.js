// Requests to decklog. A token stays in this tab and travels in a header, never in a cookie or an address.

const tokenKey = "decklog.token";

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);
export const dropToken = () => sessionStorage.removeItem(tokenKey);

async function request(path, parameters, signal) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(tokenKey)}` } : {};
  let response;
  try {
    response = await fetch(`api/${path}?${query}`, { headers, signal });
  } catch (error) {
    throw signal?.aborted ? error : new Error("decklog does not answer. Check that it is still running.");
  }
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ error: `The server answered with status ${response.status}.` }));
  if (response.status === 401) dispatchEvent(new CustomEvent("unauthenticated", { detail: answer.error }));
  throw Object.assign(new Error(answer.error), { status: response.status });
}

export async function get(path, parameters = {}, signal) {
  return (await request(path, parameters, signal)).json();
}

/** stream yields each line of a long answer as it arrives. */
export async function* stream(path, parameters, signal) {
  const reader = (await request(path, parameters, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

/** latest returns a function that gives a fresh signal and aborts the one before, so a slow answer cannot replace a newer one. */
export function latest(parent) {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return AbortSignal.any([parent, controller.signal]);
  };
}
