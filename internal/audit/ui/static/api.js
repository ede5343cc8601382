// Requests to decklog. A token stays in this tab and travels in a header, never in a cookie or an address.

import { second } from "./format.js";

/** patience is how long decklog may be silent before a badge says so. */
export const patience = 5 * second;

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

/** isRefusal is true for an answer that asking again would not change. */
export const isRefusal = (error) => [400, 401, 403, 404].includes(error.status);
export const retryDelay = (failures) => Math.min(500 * 2 ** failures, 4 * second);

/** pause waits for some time, and then for as long as the tab is hidden. */
export async function pause(length, signal) {
  await new Promise((resolve) => setTimeout(resolve, length));
  if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
}

/** load asks until it has an answer, and tells failed of each error. It returns null if the server refuses or signal aborts. */
export async function load(path, parameters, signal, failed) {
  for (let failures = 0, told = ""; !signal.aborted; failures++) {
    try {
      return await get(path, parameters, signal);
    } catch (error) {
      if (signal.aborted) break;
      if (error.message !== told) failed(error);
      if (isRefusal(error)) break;
      told = error.message;
      await pause(retryDelay(failures), signal);
    }
  }
  return null;
}

/** stream yields each line of a long answer as it arrives. */
export async function* stream(path, parameters, signal) {
  const reader = (await request(path, parameters, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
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
