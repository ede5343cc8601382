// The filter controls that views share. Each reads and writes one key of the route.
import { field, h, setOptions, setValue } from "./dom.js";
import { iso, parseTime, timeForms, typedTime, visible, zone } from "./format.js";
import { adjust, step } from "./route.js";

export function choice(key, label, everything) {
  const select = h("select", { name: key, onchange: () => adjust({ [key]: select.value }) });
  return {
    element: field(label, select),
    update: (route, values) => setOptions(select, [["", everything], ...[...values].sort().map((value) => [value, visible(value)])], route[key]),
  };
}

export function nameFilter() {
  const input = h("input", { name: "name", type: "search", placeholder: "Part of a name", autocomplete: "off", spellcheck: "false", oninput: () => adjust({ name: input.value }) });
  return { element: field("Name", input), update: (route) => setValue(input, route.name) };
}

/** matcher returns a test of objects against the route's kind and name. */
export function matcher({ kind, name = "" }) {
  const part = name.trim().toLowerCase();
  return (object) => (!kind || object.kind === kind) && (!part || object.name.toLowerCase().includes(part));
}

/** timeInput puts what is typed into the route as UTC, so that a shared address means the same moment to everyone. */
export function timeInput(key, label, { placeholder, end, sequences }) {
  const input = h("input.time", { name: key, placeholder, title: timeForms, autocomplete: "off", spellcheck: "false" });
  input.addEventListener("input", () => input.setCustomValidity(""));
  input.addEventListener("change", () => {
    const text = input.value.trim();
    if (!text || (sequences && /^seq:\d+$/.test(text))) return step({ [key]: text });
    const time = parseTime(text, Date.now(), end);
    if (!Number.isNaN(time)) return step({ [key]: iso(time) });
    input.setCustomValidity(timeForms);
    input.reportValidity();
  });
  return { element: field(`${label} (${zone()})`, input), update: (route) => input.validity.valid && setValue(input, typedTime(route[key])) };
}
