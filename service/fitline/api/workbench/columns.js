// The table of how a file's columns were read, in which features are ticked.

import { h, heading, prose, scrolling, table } from "./dom.js";
import { cell, count, number, range } from "./format.js";

const KINDS = { number: "number", boolean: "yes or no", date: "date", text: "category" };

/** `choices` holds `target`, `isUsed(column)`, `isCategory(column)` and a setter for each of those. */
export function columnTable(columns, choices) {
  const headings = [
    heading("Column"),
    heading("Read as"),
    heading("Gaps", "figure"),
    heading("Values"),
  ];
  const rows = columns.map((column) => columnRow(column, choices));
  return scrolling("Columns", table("words", headings, rows));
}

function columnRow(column, choices) {
  const isTarget = column.name === choices.target;
  const tick = h("input", {
    type: "checkbox",
    checked: isTarget || choices.isUsed(column),
    disabled: isTarget,
    onchange: () => choices.setUsed(column, tick.checked),
  });
  const mark = isTarget && h("span", { class: "badge absent" }, "target");
  const name = h("label", null, tick, h("span", null, h("bdi", null, column.name), mark));
  const { problem, left_out: leftOut } = column;
  return h(
    "tr",
    null,
    h("th", { scope: "row" }, name),
    h("td", null, kindOf(column, choices)),
    h("td", { class: "figure" }, column.n_missing === 0 ? "" : number(column.n_missing)),
    h(
      "td",
      { class: problem ? "long fault" : "long" },
      problem ? prose(problem.message) : valuesOf(column),
      leftOut && h("small", null, `Left out unless ticked: it ${leftOut}.`),
    ),
  );
}

function kindOf(column, choices) {
  const isCategory = choices.isCategory(column);
  if (column.kind !== "number" && !isCategory) return KINDS[column.kind] ?? "not read";
  const select = h(
    "select",
    {
      "aria-label": `Read ${column.name} as`,
      onchange: () => choices.setCategory(column, select.value === "category"),
    },
    h("option", null, "number"),
    h("option", { selected: isCategory }, "category"),
  );
  return select;
}

function valuesOf(column) {
  const { examples, n_levels: levels, unit } = column;
  const some = examples.map((one, at) => [at > 0 && ", ", h("bdi", null, cell(one, unit))]);
  if (levels !== null) return [`${count(levels, "level")}: `, some, levels > some.length && ", …"];
  if (column.low === null) return some;
  return [range(column), h("span", { class: "muted spare" }, " · starts ", some.slice(0, 3))];
}
