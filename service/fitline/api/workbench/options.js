// A route's options as form fields, made from the service's own schema, with errors beside them.

import { problemBox } from "./activity.js";
import { codeIn, h, prose } from "./dom.js";

const OF_A_COLUMN = ["weights", "by", "cluster", "order_by"];
const FIX_LABELS = new Map([
  ["missing: fill", "Fill the gaps"],
  ["missing: drop", "Drop those rows"],
  ["decimal: .", "1.5 is one and a half"],
  ["decimal: ,", "1,5 is one and a half"],
  ["date_order: dmy", "The day comes first"],
  ["date_order: mdy", "The month comes first"],
  ["unseen: skip", "Leave those rows empty"],
  ["unseen: average", "Use the average level"],
]);
let nextId = 0;

/** The fields of a route's upload form, by name. */
export const schemaOf = (openapi, path) =>
  openapi.paths[path].post.requestBody.content["multipart/form-data"].schema.properties;

/** A control with its label and its help. */
export function labelled(title, control, help, kind = "") {
  control.id = `field-${nextId++}`;
  control.setAttribute("aria-describedby", `${control.id}-help`);
  const label = h("label", { for: control.id }, title);
  const small = h("small", { id: `${control.id}-help` }, help);
  return h("div", { class: `field ${kind}` }, label, control, small);
}

/** Shows a problem under a field, opening whatever hides it. Gives what takes it away again. */
export function complain(control, detail, fixes) {
  const box = problemBox(detail, fixes);
  control.closest(".field").after(box);
  control.setAttribute("aria-invalid", "true");
  const closed = [...control.form.querySelectorAll("details:not([open])")];
  const opened = closed.filter((details) => details.contains(control));
  for (const details of opened) details.open = true;
  // Once a button has settled it, the other options are of no more interest than before.
  box.querySelector(".row")?.addEventListener(
    "click",
    () => {
      for (const details of opened) details.open = false;
      opened[0]?.firstChild.focus();
    },
    { capture: true },
  );
  (box.querySelector("button") ?? control).focus({ preventScroll: true });
  box.scrollIntoView({ block: "center" });
  return () => {
    box.remove();
    control.removeAttribute("aria-invalid");
  };
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text; // The service then says what is wrong with it.
  }
}

export class Options {
  #controls = new Map();
  #withdraw;

  constructor(schema) {
    this.schema = schema;
    this.columns = [];
  }

  /** The fields of these options, under a summary that opens them. */
  group(title, names, ...more) {
    const fields = h(
      "div",
      { class: "fields" },
      names.map((name) => this.#field(name)),
    );
    return h("details", null, h("summary", null, title), fields, more);
  }

  #field(name) {
    const { enum: listed, type, description } = this.schema[name];
    const choices = listed ?? (type === "boolean" ? ["true", "false"] : null);
    const list = OF_A_COLUMN.includes(name) && "column-names";
    const control = choices
      ? h(
          "select",
          null,
          ["", ...choices].map((one) => h("option", { value: one }, one || "default")),
        )
      : h("input", { list, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
    control.name = name;
    this.#controls.set(name, control);
    const help = [prose(description), type === "array" && " Separate several with commas."];
    return labelled(name, control, help, name === "formula" ? "wide" : "");
  }

  /** Those that are set. */
  get values() {
    const texts = [...this.#controls].map(([name, control]) => [name, control.value.trim()]);
    const given = texts.filter(([, text]) => text);
    return Object.fromEntries(given.map(([name, text]) => [name, this.#value(name, text)]));
  }

  #value(name, text) {
    const { type, items } = this.schema[name];
    if (type === "string") return text;
    if (type === "array" && this.columns.includes(text)) return [text];
    if (type !== "array" || /^[[{]/.test(text)) return parsed(text);
    const words = text.split(",").map((word) => word.trim());
    return words.filter(Boolean).map((word) => (items.type === "string" ? word : parsed(word)));
  }

  set(values) {
    for (const [name, value] of Object.entries(values)) {
      this.#controls.get(name).value = typeof value === "string" ? value : JSON.stringify(value);
    }
  }

  reset() {
    this.clearProblem();
    for (const control of this.#controls.values()) control.value = "";
  }

  clearProblem() {
    this.#withdraw?.();
  }

  /** The option that settles a problem, if it is one of these. */
  causeOf({ code, detail }) {
    const named = codeIn(detail).map((text) => text.match(/^\w*/)[0]);
    const isOfFormula = /formula|unknown_column/.test(code) && this.values.formula;
    const implied = [isOfFormula && "formula", code === "name_taken" && "name"];
    return [...named, ...implied].find((name) => this.#controls.has(name));
  }

  /** Shows a problem beside its option, with a button for each way out. False if it has none. */
  explain(problem, retry, moreFixes = []) {
    const cause = this.causeOf(problem);
    if (!cause) return false;
    const fixes = this.#fixes(problem).map(([label, values]) => [
      label,
      () => {
        this.set(values);
        retry();
      },
    ]);
    this.clearProblem();
    this.#withdraw = complain(this.#controls.get(cause), problem.detail, [...fixes, ...moreFixes]);
    return true;
  }

  /** Pairs of a label and options, for the settings that a problem offers. */
  #fixes({ code, detail, formula, suggested_learning_rate: rate }) {
    const { values } = this;
    const settings = codeIn(detail).flatMap((text) => {
      const [name, value] = text.split(": ");
      if (!this.#controls.has(name)) return [];
      const choices = this.schema[name].enum ?? [];
      const isEitherOr = code.startsWith("ambiguous") && choices.length === 2;
      const offered = choices.filter((one) => one === value || isEitherOr);
      return offered.filter((one) => one !== values[name]).map((one) => [name, one]);
    });
    if (rate) settings.push(["learning_rate", rate]);
    const fixes = settings.map(([name, value]) => [
      FIX_LABELS.get(`${name}: ${value}`) ?? `Use ${name}: ${value}`,
      { [name]: value },
    ]);
    if (formula) fixes.push(["Absorb the large categories", { formula }]);
    const width = code === "no_header" && detail.match(/Name its ([\d,]+) column/)?.[1];
    if (width) {
      const names = Array.from({ length: width.replace(",", "") }, (_, at) => `column${at + 1}`);
      fixes.push(["Number the columns", { column_names: names.join(", ") }]);
    }
    if (code === "ambiguous_missing" && this.#controls.has("na_values")) {
      const earlier = Array.isArray(values.na_values) ? {} : values.na_values;
      for (const [, text, use] of detail.matchAll(/ to (\{".*?\]\}) (if it means|to keep it)/g)) {
        const label = use === "to keep it" ? "It is a real value" : "It marks a gap";
        if (parsed(text) !== text)
          fixes.push([label, { na_values: { ...earlier, ...parsed(text) } }]);
      }
    }
    return fixes;
  }
}
