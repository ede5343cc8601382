// The frame of the page: signing in, the top bar, and which view is open.
import * as api from "./api.js";
import { coverageView } from "./coverage.js";
import { badge, empty, failure, fill, h, hasModifier, isTyping, loading, setOptions } from "./dom.js";
import { second, visible } from "./format.js";
import { watchHealth } from "./health.js";
import { compareView, stateView } from "./moments.js";
import { go, link, pinWith, state } from "./route.js";
import { timelineView } from "./timeline.js";

// A view is a function of the namespace and an abort signal that returns {element, update(route), fixedTimes()}.
const views = new Map([
  ["timeline", { title: "Timeline", create: timelineView }],
  ["state", { title: "As it was", create: stateView }],
  ["compare", { title: "Compare", create: compareView }],
  ["coverage", { title: "Coverage", create: coverageView }],
]);

const [top, main, help] = ["top", "main", "help"].map((id) => document.getElementById(id));
const healthSlot = h("span.health");
const picker = h("select", {
  "aria-label": "Namespace",
  onchange: () => go(switchTo(state().view, picker.value)),
  onfocus: refreshSession,
});
let session = null;
// signedIn ends on signing out, watched on leaving the namespace, and open on leaving the view.
let signedIn = null,
  watched = null,
  open = null;

async function start() {
  signOut();
  signedIn = new AbortController();
  const { signal } = signedIn;
  fill(main, loading());
  session = await api.load("session", {}, signal, (error) => fill(main, failure(error)));
  render();
  while (session && !signal.aborted) {
    await api.pause((session.namespaces.length ? 15 : 2) * second, signal);
    if (!signal.aborted) await refreshSession();
  }
}

async function refreshSession() {
  // The old list stays while there is no answer, which the badge tells of.
  const fresh = await api.get("session", {}, signedIn.signal).catch(() => null);
  if (!fresh || JSON.stringify(fresh) === JSON.stringify(session)) return;
  session = fresh;
  drawPicker();
  if (!state().namespace) render();
}

function signOut() {
  signedIn?.abort();
  session = null;
  close();
  watch(undefined);
  drawTop({});
}

function close() {
  open?.controller.abort();
  open = null;
  pinWith();
}

function watch(namespace) {
  if (watched?.namespace === namespace) return;
  watched?.controller.abort();
  watched = { namespace, controller: new AbortController() };
  fill(healthSlot);
  if (!namespace) return;
  watchHealth(namespace, healthSlot, watched.controller.signal, () => {
    close();
    render();
    refreshSession();
  });
}

function render() {
  if (!session) return;
  const route = state();
  const name = views.has(route.view) ? route.view : "timeline";
  const key = `${route.namespace}/${name}`;
  if (open?.key !== key) {
    close();
    const controller = new AbortController();
    const view = route.namespace ? views.get(name).create(route.namespace, controller.signal) : namespacesView();
    open = { key, controller, view };
    document.title = route.namespace ? `${route.namespace} · ${views.get(name).title} · decklog` : "decklog";
    drawTop(route, name);
    drawPicker();
    fill(main, view.element);
    watch(route.namespace);
    pinWith(view.fixedTimes);
    main.querySelector("[data-keys]")?.focus();
  }
  open.view.update(route);
}

function drawPicker() {
  setOptions(
    picker,
    session.namespaces.map(({ name }) => [name, name]),
    state().namespace,
  );
}

function switchTo(view, namespace = state().namespace) {
  const { kind, name } = namespace === state().namespace ? state() : {};
  return { namespace, view: view === "timeline" ? "" : view, kind, name };
}

function drawTop({ namespace }, view) {
  const tabs = [...views].map(([name, { title }]) => {
    const tab = h("a", { href: `?${new URLSearchParams({ namespace, view: name })}`, "aria-current": name === view && "page" }, title);
    tab.addEventListener("click", (event) => {
      if (hasModifier(event)) return;
      event.preventDefault();
      go(switchTo(name));
    });
    return tab;
  });
  fill(
    top,
    link("a.brand", {}, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "decklog"),
    session && session.cluster !== "default" && h("span.cluster", {}, `cluster ${session.cluster}`),
    namespace && [picker, h("nav", { "aria-label": "Views" }, tabs)],
    h("span.spacer"),
    healthSlot,
    session?.user && h("span.viewer", { title: session.user }, visible(session.user)),
    session && api.hasToken() && h("button.quiet", { name: "sign-out", onclick: () => signIn() }, "Sign out"),
    h(
      "button.quiet.icon",
      { onclick: toggleTheme, title: "Light or dark (t)", "aria-label": "Switch between light and dark" },
      h("span.theme"),
    ),
    h("button.quiet.icon", { name: "help", onclick: () => help.showModal(), title: "Keyboard (?)", "aria-label": "Keyboard help" }, "?"),
  );
}

function namespacesView() {
  const list = h("div");
  const input = h("input", {
    name: "namespace",
    required: true,
    placeholder: "Another namespace",
    "aria-label": "Another namespace",
    spellcheck: "false",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    go({ namespace: input.value.trim().toLowerCase() });
  };
  const element = h("div.page", {}, list, session.user && h("form.other", { onsubmit }, input, h("button", {}, "Open")));
  const draw = () =>
    fill(
      list,
      session.namespaces.length === 0
        ? noNamespaces()
        : [
            h("h1", {}, "Namespaces"),
            h(
              "div.cards",
              {},
              session.namespaces.map(({ name, recording }) =>
                link(
                  "a.card.namespace",
                  { namespace: name },
                  h("strong", {}, name),
                  recording ? badge("covered", "recording") : badge("excluded", "stopped"),
                ),
              ),
            ),
          ],
    );
  return { element, update: draw };
}

function noNamespaces() {
  if (session.user)
    return empty(
      "No namespaces to show",
      "Nothing that you may list has been recorded. Ask for the right to list objects in a recorded namespace.",
    );
  return empty(
    "Nothing is recorded yet",
    "Opt a namespace in, and it appears here:",
    h("code.command", {}, "kubectl annotate namespace NAME watch-namespace=true"),
  );
}

function signIn(problem) {
  api.dropToken();
  signOut();
  const input = h("input", {
    name: "token",
    type: "password",
    required: true,
    autocomplete: "off",
    "aria-label": "Bearer token",
    placeholder: "Bearer token",
  });
  const alert = h("p.problem", { role: "alert" }, problem);
  const onsubmit = (event) => {
    event.preventDefault();
    const token = input.value.replace(/^\s*bearer\s+/i, "").replace(/\s/g, "");
    if (!/^[!-~]+$/.test(token)) return fill(alert, "That is not a token. Copy it again, with nothing around it.");
    api.setToken(token);
    start();
  };
  fill(
    main,
    h(
      "form.card.sign-in",
      { onsubmit },
      h("h1", {}, "Sign in"),
      h("p", {}, "Paste a Kubernetes bearer token. You will see the history of what it may list. It is kept in this tab only."),
      h("code.command", {}, "kubectl -n NAMESPACE create token ACCOUNT"),
      !isSecureContext && h("p.notice", {}, "This connection is not encrypted, so others on the network could read the token."),
      input,
      alert,
      h("button.primary", {}, "Sign in"),
    ),
  );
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
