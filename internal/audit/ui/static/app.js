// The frame of the page: signing in, the top bar, and which view is open.
import * as api from "./api.js";
import { coverageView, health } from "./coverage.js";
import { badge, empty, failure, fill, h, hasModifier, isTyping, loading, setOptions } from "./dom.js";
import { visible } from "./format.js";
import { compareView, stateView } from "./moments.js";
import { go, link, state } from "./route.js";
import { timelineView } from "./timeline.js";

// A view is a function of the namespace and an abort signal that returns {element, update(route)}.
const views = new Map([
  ["timeline", { title: "Timeline", create: timelineView }],
  ["state", { title: "As it was", create: stateView }],
  ["compare", { title: "Compare", create: compareView }],
  ["coverage", { title: "Coverage", create: coverageView }],
]);

const [top, main, help] = ["top", "main", "help"].map((id) => document.getElementById(id));
const healthSlot = h("span.health");
let session = null;
let open = null;

async function start() {
  close();
  drawTop({});
  fill(main, loading());
  try {
    session = await api.get("session");
  } catch (error) {
    if (error.status !== 401) fill(main, failure(error, start));
    return;
  }
  render();
}

function close() {
  open?.controller.abort();
  open = null;
  fill(healthSlot);
}

function render() {
  if (!session) return;
  const route = state();
  const name = views.has(route.view) ? route.view : "timeline";
  const key = `${route.namespace}/${name}`;
  if (open?.key !== key) {
    close();
    const controller = new AbortController();
    const view = route.namespace ? views.get(name).create(route.namespace, controller.signal) : namespacesView(controller.signal);
    open = { key, controller, view };
    document.title = route.namespace ? `${route.namespace} · ${views.get(name).title} · decklog` : "decklog";
    drawTop(route, name);
    fill(main, view.element);
    if (route.namespace) watchHealth(route.namespace, controller.signal);
    main.querySelector("[data-keys]")?.focus();
  }
  open.view.update(route);
}

function switchTo(view, namespace = state().namespace) {
  const { kind, name } = namespace === state().namespace ? state() : {};
  return { namespace, view: view === "timeline" ? "" : view, kind, name };
}

function drawTop({ namespace }, view) {
  const picker = h("select", { "aria-label": "Namespace", onchange: () => go(switchTo(view, picker.value)) });
  if (namespace) setOptions(picker, session.namespaces.map(({ name }) => [name, name]), namespace);
  const tabs = [...views].map(([name, { title }]) => {
    const tab = h("a", { href: `?${new URLSearchParams({ namespace, view: name })}`, "aria-current": name === view && "page" }, title);
    tab.addEventListener("click", (event) => {
      if (hasModifier(event)) return;
      event.preventDefault();
      go(switchTo(name));
    });
    return tab;
  });
  fill(top,
    link("a.brand", {}, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "decklog"),
    session && session.cluster !== "default" && h("span.cluster", {}, `cluster ${session.cluster}`),
    namespace && [picker, h("nav", { "aria-label": "Views" }, tabs)],
    h("span.spacer"),
    healthSlot,
    session?.user && h("span.viewer", { title: session.user }, visible(session.user)),
    session && api.hasToken() && h("button.quiet", { name: "sign-out", onclick: () => signIn() }, "Sign out"),
    h("button.quiet.icon", { onclick: toggleTheme, title: "Light or dark (t)", "aria-label": "Switch between light and dark" }, h("span.theme")),
    h("button.quiet.icon", { name: "help", onclick: () => help.showModal(), title: "Keyboard (?)", "aria-label": "Keyboard help" }, "?"));
}

async function watchHealth(namespace, signal) {
  const coverage = await api.get("coverage", { namespace }, signal).catch(() => null);
  if (signal.aborted) return;
  fill(healthSlot, coverage && link("a", { namespace, view: "coverage" }, badge(...health(coverage))));
  setTimeout(watchHealth, 30_000, namespace, signal);
}

function namespacesView(signal) {
  const list = h("div");
  const input = h("input", { name: "namespace", required: true, placeholder: "Another namespace", "aria-label": "Another namespace", spellcheck: "false" });
  const onsubmit = (event) => {
    event.preventDefault();
    go({ namespace: input.value.trim().toLowerCase() });
  };
  const element = h("div.page", {}, list, session.user && h("form.other", { onsubmit }, input, h("button", {}, "Open")));
  const draw = () => fill(list, session.namespaces.length === 0 ? noNamespaces() : [
    h("h1", {}, "Namespaces"),
    h("div.cards", {}, session.namespaces.map(({ name, recording }) =>
      link("a.card.namespace", { namespace: name }, h("strong", {}, name), recording ? badge("covered", "recording") : badge("excluded", "stopped")))),
  ]);
  const refresh = async () => {
    const fresh = await api.get("session", {}, signal).catch(() => null);
    if (signal.aborted) return;
    if (fresh && JSON.stringify(fresh) !== JSON.stringify(session)) {
      session = fresh;
      draw();
    }
    setTimeout(refresh, session.namespaces.length ? 30_000 : 2000);
  };
  setTimeout(refresh, 2000);
  return { element, update: draw };
}

function noNamespaces() {
  if (session.user) return empty("No namespaces to show", "Nothing that you may list has been recorded. Ask for the right to list objects in a recorded namespace.");
  return empty("Nothing is recorded yet", "Opt a namespace in, and it appears here:", h("code.command", {}, "kubectl annotate namespace NAME decklog.io/watch=true"));
}

function signIn(problem) {
  close();
  session = null;
  api.dropToken();
  drawTop({});
  const input = h("input", { name: "token", type: "password", required: true, autocomplete: "off", "aria-label": "Bearer token", placeholder: "Bearer token" });
  const alert = h("p.problem", { role: "alert" }, problem);
  const onsubmit = (event) => {
    event.preventDefault();
    const token = input.value.replace(/^\s*bearer\s+/i, "").replace(/\s/g, "");
    if (!/^[!-~]+$/.test(token)) return fill(alert, "That is not a token. Copy it again, with nothing around it.");
    api.setToken(token);
    start();
  };
  fill(main, h("form.card.sign-in", { onsubmit },
    h("h1", {}, "Sign in"),
    h("p", {}, "Paste a Kubernetes bearer token. You will see the history of what it may list. It is kept in this tab only."),
    h("code.command", {}, "kubectl -n NAMESPACE create token ACCOUNT"),
    !isSecureContext && h("p.notice", {}, "This connection is not encrypted, so others on the network could read the token."),
    input, alert, h("button.primary", {}, "Sign in")));
  input.focus();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("decklog.theme") ?? (prefersDark.matches ? "dark" : "light");
  dispatchEvent(new Event("theme"));
}

function toggleTheme() {
  localStorage.setItem("decklog.theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  applyTheme();
}

addEventListener("keydown", (event) => {
  if (isTyping(event) && ["Escape", "Enter"].includes(event.key) && event.target.name === "name") {
    event.preventDefault();
    main.querySelector("[data-keys]")?.focus();
  }
  if (isTyping(event) || hasModifier(event) || help.open) return;
  const view = [...views.keys()][event.key - 1];
  if (view && session && state().namespace) go(switchTo(view));
  else if (event.key === "/") main.querySelector("input[type=search]")?.focus();
  else if (event.key === "?") help.showModal();
  else if (event.key === "t") toggleTheme();
  else return;
  event.preventDefault();
});
addEventListener("route", render);
addEventListener("unauthenticated", ({ detail }) => signIn(api.hasToken() && detail));
prefersDark.addEventListener("change", applyTheme);
applyTheme();
start();
