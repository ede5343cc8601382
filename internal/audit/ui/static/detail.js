// The side pane: one record's diff, manifest, blame and author.
import * as api from "./api.js";
import { blameLines, diffLines, manifestLines } from "./code.js";
import { badge, caveats, failure, fill, h, loading } from "./dom.js";
import { author, moment, visible, zone } from "./format.js";
import { link, step } from "./route.js";

const certainty = {
  exact: ["exact", "The API server names this user for this very version of the object."],
  matched: ["matched", "This user's request matches the change by name and time. That is likely, but not proof."],
  manager: ["tool only", "No user is known. The field manager is the name that a client gave itself."],
  "": ["unknown", "Nothing in the log says who made this change."],
};

/** detailPane shows {sequence}, or for a comparison {sequence, before, verdict}. */
export function detailPane(namespace, signal, { close, move, firstTab }) {
  const element = h("aside.detail", { hidden: true, "aria-label": "Record" });
  const fresh = api.latest(signal);
  let wanted = "",
    record = null,
    tab = "",
    drawn = "";

  const closeButton = () => h("button.quiet.icon", { onclick: close, title: "Close (Esc)", "aria-label": "Close" }, "×");

  async function load(parameters) {
    const request = fresh();
    element.setAttribute("aria-busy", "true");
    if (!element.firstChild) fill(element, loading());
    record = null;
    const answer = await api.load("record", { namespace, ...parameters }, request, (error) => {
      element.removeAttribute("aria-busy");
      drawn = "";
      fill(element, h("div.head", {}, h("div.line", {}, h("span.spacer"), closeButton())), failure(error));
    });
    if (!answer) return;
    element.removeAttribute("aria-busy");
    record = { ...answer, verdict: parameters.verdict };
    // Blame names the authors of other records, which may have changed though this one has not.
    if (tab === "blame") drawn = "";
    draw();
  }

  // Blame reads the object's whole life, so it is asked for only when its tab is open.
  function blameTab({ sequence }, request) {
    const box = h("div", {}, loading());
    api
      .load("blame", { namespace, sequence }, request, (error) => fill(box, failure(error)))
      .then((answer) => answer && fill(box, blameLines(answer, namespace, sequence)));
    return box;
  }

  function draw() {
    const tabs = { diff: diffLines, manifest: manifestLines, blame: blameTab, author: authorTab };
    // A comparison can span many changes, so no one author may be given the credit for it.
    if (record.verdict && record.type !== "deleted") delete tabs.author;
    const open = Object.hasOwn(tabs, tab) ? tab : (firstTab ?? (record.diff ? "diff" : "manifest"));
    // Drawing the same again would lose a click that is under way, and the place in a long manifest.
    const content = JSON.stringify([open, record]);
    if (drawn === content) return;
    drawn = content;
    const focused = element.contains(document.activeElement) && document.activeElement.name;
    fill(
      element,
      h(
        "div.head",
        {},
        h(
          "div.line",
          {},
          badge(record.verdict ?? record.type),
          record.inferred && badge("inferred"),
          h("span.muted.kind", {}, visible(record.kind), record.group && h("span.group", {}, visible(`.${record.group}`))),
          h("span.spacer"),
          move && [
            h(
              "button.quiet.icon",
              { name: "previous", onclick: () => move(-1), title: "Previous change (←)", "aria-label": "Previous change" },
              "‹",
            ),
            h("button.quiet.icon", { name: "next", onclick: () => move(1), title: "Next change (→)", "aria-label": "Next change" }, "›"),
          ],
          closeButton(),
        ),
        h("h2", {}, visible(record.name)),
        h("p.byline", {}, byline(record)),
        h(
          "div.tabs",
          {},
          Object.keys(tabs).map((name) =>
            h("button", { name, "aria-pressed": String(name === open), onclick: () => step({ tab: name }) }, name),
          ),
          h("span.spacer"),
          move
            ? link("a", { namespace, view: "state", at: `seq:${record.sequence}` }, "As it was")
            : link("a", { namespace, change: record.sequence }, "Show in timeline"),
        ),
      ),
      h("div.body", { tabindex: 0 }, caveats(record.caveats), tabs[open](record, fresh())),
    );
    if (focused) element.querySelector(`[name=${focused}]`)?.focus();
  }

  return {
    element,
    // The record is read again when authorship changes, as a name can arrive after its change.
    show(parameters, nextTab = "", authorship = "") {
      const key = parameters ? JSON.stringify([parameters, authorship]) : "";
      tab = nextTab;
      element.hidden = !key;
      if (key === wanted) return key && record && draw();
      wanted = key;
      if (key) return load(parameters);
      fresh();
      drawn = "";
      fill(element);
    },
  };
}

function byline(record) {
  if (record.verdict && record.type !== "deleted")
    return `${record.verdict === "removed" ? "Was" : "Ended up"} as recorded at ${moment(record.time)}`;
  const [sureness, explanation] = certainty[record.attribution ?? ""];
  return [
    moment(record.time),
    (record.user || record.manager) && [
      " by ",
      h("strong", {}, author(record)),
      " ",
      record.user && h("span.badge", { title: explanation }, sureness),
    ],
  ];
}

function authorTab(record) {
  const [sureness, explanation] = certainty[record.attribution ?? ""];
  const { groups, impersonator, verb, userAgent, sourceIPs } = record.request ?? {};
  const facts = [
    ["User", record.user || "unknown"],
    ["Impersonated by", impersonator],
    ["Groups", groups?.join(", ")],
    ["Verb", verb],
    ["User agent", userAgent],
    ["Source address", sourceIPs?.join(", ")],
    ["Field manager", record.manager],
    ["Seen", `${moment(record.time, true)} ${zone(record.time)}`],
    ["Sequence", String(record.sequence)],
    ["API version", record.apiVersion],
    ["Resource version", record.resourceVersion],
    ["UID", record.uid],
  ];
  return h(
    "div.author",
    {},
    h(
      "p",
      {},
      h("span.badge", {}, sureness),
      " ",
      record.type === "snapshot" ? "This is state that was found, not a change." : explanation,
    ),
    h(
      "dl.facts",
      {},
      facts.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, visible(value))]),
    ),
  );
}
