// The filter controls that views share. Each reads and writes one key of the route, and always shows what is in force.
import { field, fill, h, setOptions } from "./dom.js";
import { iso, parseTime, timeForms, typedTime, visible, zone } from "./format.js";
import { step } from "./route.js";

export function choice(key, label, everything) {
  const select = h("select", { name: key, onchange: () => step({ [key]: select.value }) });
  const options = (values) => [["", everything], ...[...values].sort().map((value) => [value, visible(value)])];
  return { element: field(label, select), update: (route, values) => setOptions(select, options(values), route[key]) };
}

export function nameFilter() {
  const input = h("input", { name: "name", type: "search", placeholder: "Part of a name", autocomplete: "off", spellcheck: "false" });
  input.addEventListener("input", () => step({ name: input.value }, "typing"));
  return {
    element: field("Name", input),
    update({ name = "" }) {
      // Setting the same text would move the caret.
      if (input.value !== name) input.value = name;
    },
  };
}

const withGroup = ({ kind, group }) => `${kind}.${group || "core"}`;

/** kindNames returns a function that names an object's kind, with its API group if two groups among these objects have that kind. */
export function kindNames(objects) {
  const groups = new Map();
  for (const { kind, group } of objects) groups.set(kind, (groups.get(kind) ?? new Set()).add(group));
  return (object) => (groups.get(object.kind)?.size > 1 ? withGroup(object) : object.kind);
}

/** matcher returns a test of objects against the route's kind and name. */
export function matcher({ kind, name = "" }) {
  const part = name.trim().toLowerCase();
  return (object) => (!kind || object.kind === kind || withGroup(object) === kind) && (!part || object.name.toLowerCase().includes(part));
}

/** timeInput reads what is typed in the browser's zone, and puts it into the route as UTC. */
export function timeInput(key, label, { placeholder, end, sequences }) {
  const input = h("input.time", { name: key, placeholder, title: timeForms, autocomplete: "off", spellcheck: "false" });
  const problem = h("p.problem.refused", { role: "alert" });
  let inForce = "";
  input.addEventListener("input", () => fill(problem));
  input.addEventListener("change", () => {
    const text = input.value.trim().toLowerCase();
    if (!text || (sequences && /^seq:\d+$/.test(text))) return step({ [key]: text });
    const time = parseTime(text, Date.now(), { end, local: true });
    if (!Number.isNaN(time)) return step({ [key]: iso(time) });
    fill(problem, `“${visible(input.value.trim())}” was not used. ${timeForms}`);
    input.value = inForce;
  });
  return {
    element: [field(`${label} (${zone()})`, input), problem],
    update(route) {
      inForce = typedTime(route[key], end);
      input.value = inForce;
      fill(problem);
    },
  };
}
