// From a file to a fit: the file stays here, and is sent again whenever its rows are needed.

import { activity, problemBox } from "./activity.js";
import { call } from "./api.js";
import { columnTable } from "./columns.js";
import { byId, fill, h, notes, onFile } from "./dom.js";
import { fit } from "./fitting.js";
import { count } from "./format.js";
import { Options, schemaOf } from "./options.js";

const USUAL =
  "formula name auto family solver missing weights by cluster order_by cv test_size".split(" ");
const SET_ELSEWHERE = ["file", "target", "features", "categorical"];

const reading = activity(byId("read-status"));
const fitting = activity(byId("fit-status"));
const names = h("datalist", { id: "column-names" });
let options, readNames, onFitted, file;
let columns = [];
// By a column's name: the ticks that the user changed, and the numbers that are categories.
const ticks = new Map();
const categories = new Set();

const choices = {
  get target() {
    return byId("target").value;
  },
  isUsed: (column) => ticks.get(column.name) ?? !column.left_out,
  setUsed: (column, isUsed) => ticks.set(column.name, isUsed),
  isCategory: (column) => categories.has(column.name),
  setCategory(column, isCategory) {
    categories[isCategory ? "add" : "delete"](column.name);
    return read();
  },
};

/** `fitted` gets each model that the form makes, with its file and options. */
export function startData(openapi, fitted) {
  onFitted = fitted;
  options = new Options(schemaOf(openapi, "/fit"));
  const offered = (path) =>
    Object.keys(schemaOf(openapi, path)).filter((name) => !SET_ELSEWHERE.includes(name));
  readNames = offered("/columns");
  const rare = offered("/fit").filter((name) => ![...USUAL, ...readNames].includes(name));
  const howToRead = options.group("How to read the file", readNames);
  const more = options.group("More options", USUAL, options.group("All the others", rare));
  fill(byId("fit-options"), howToRead, more, names);

  howToRead.addEventListener("change", () => read());
  byId("target").addEventListener("change", () => {
    byId("fit-status").querySelector(".problem")?.remove();
    drawColumns();
  });
  byId("fit-form").addEventListener("submit", (event) => {
    event.preventDefault();
    // Enter in one of those fields asks only for another reading.
    if (!howToRead.contains(document.activeElement)) submit();
  });
  onFile(byId("file"), choose);
  acceptDrops(byId("drop"));
}

function acceptDrops(zone) {
  // A file that misses the zone would otherwise take the place of the page.
  for (const type of ["dragover", "drop"]) {
    addEventListener(
      type,
      (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
    );
  }
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("drop", (event) => {
    zone.classList.remove("over");
    if (event.dataTransfer.files.length) choose(event.dataTransfer.files[0]);
  });
}

function choose(chosen) {
  fitting.stop();
  // A file of the same name is most likely the same table, mended.
  if (chosen.name !== file?.name) {
    options.reset();
    ticks.clear();
    categories.clear();
  }
  file = chosen;
  byId("columns").hidden = byId("fit-row").hidden = true;
  read();
}

function readOptions() {
  const given = Object.entries(options.values).filter(([name]) => readNames.includes(name));
  return { ...Object.fromEntries(given), ...(categories.size && { categorical: [...categories] }) };
}

/** Resolves to whether the columns could be read, with nothing left to settle. */
async function read() {
  let isSettled = false;
  options.clearProblem();
  fill(byId("file-name"), h("bdi", null, file.name));
  byId("fit-form").hidden = false;

  async function work(run) {
    const answer = await call("POST", "columns", { file, options: readOptions(), ...run });
    const size = `${count(answer.n_rows, "row")}, ${count(answer.columns.length, "column")}`;
    const unread = answer.columns.filter((column) => column.problem).length;
    const fault = unread > 0 && [" · ", h("span", { class: "fault" }, `${unread} not read`)];
    fill(byId("file-name"), h("bdi", null, file.name), ` · ${size}`, fault);
    show(answer.columns, answer.warnings);
    const doubt = columns
      .filter((column) => choices.isUsed(column) && column.problem?.code.startsWith("ambiguous"))
      .find(({ problem }) => options.explain({ ...problem, detail: problem.message }, read));
    isSettled = !doubt;
  }

  await reading.run("Reading", work, (problem) => {
    if (problem.code === "unknown_column" && problem.detail.startsWith("`categorical`")) {
      categories.clear(); // Those were columns of another reading.
      return read();
    }
    show([], []);
    return options.explain(problem, read);
  });
  return isSettled;
}

function show(found, warnings) {
  const { target } = choices;
  columns = found;
  options.columns = columns.map((column) => column.name);
  const entries = () => options.columns.map((name) => h("option", { value: name }, name));
  fill(names, entries());
  fill(byId("target"), h("option", { value: "" }, "Choose…"), entries());
  byId("target").value = options.columns.includes(target) ? target : "";
  byId("columns").hidden = byId("fit-row").hidden = !columns.length;
  const focused = document.activeElement.ariaLabel;
  fill(byId("columns"), h("div"), notes(warnings));
  drawColumns();
  [...byId("columns").querySelectorAll("select")].find((one) => one.ariaLabel === focused)?.focus();
}

function drawColumns() {
  fill(byId("columns").firstChild, columnTable(columns, choices));
}

function request() {
  const given = { ...options.values, ...readOptions() };
  if (given.formula) return given;
  const { target } = choices;
  const taken = [target, given.weights, given.by, given.cluster].flat();
  const others = columns.filter((column) => !taken.includes(column.name));
  const isChanged = others.some((column) => choices.isUsed(column) !== !column.left_out);
  const features = others.filter(choices.isUsed).map((column) => column.name);
  return { target, ...(isChanged && { features }), ...given };
}

function submit() {
  const [rows, asked] = [file, request()];
  options.clearProblem();
  const refusal = whyNot(asked);
  if (refusal) {
    fitting.stop();
    fill(byId("fit-status"), problemBox(refusal));
    byId("target").focus();
    return;
  }
  const work = async (run) => onFitted(await fit(rows, asked, run), { file: rows, options: asked });
  fitting.run("Fitting", work, explain);
}

function whyNot({ target, features }) {
  if (target === "") return "Choose the column to predict.";
  return features?.length === 0 && "Tick at least one column to predict from.";
}

function explain(problem) {
  const before = JSON.stringify(readOptions());
  async function retry() {
    if (JSON.stringify(readOptions()) === before || (await read())) submit();
  }
  const then = (change) => async () => {
    await change();
    drawColumns();
    submit();
  };
  const unread = columns.filter((column) => column.problem && column.name !== choices.target);
  const culprit = unread.find((column) => column.problem.message === problem.detail);
  const fixes = [];
  if (culprit && !options.values.formula) {
    fixes.push(["Leave that column out", then(() => choices.setUsed(culprit, false))]);
  }
  if (culprit && problem.detail.includes("`categorical`")) {
    fixes.push(["Read it as a category", then(() => choices.setCategory(culprit, true))]);
  }
  if (options.explain(problem, retry, fixes)) return true;
  return fill(byId("fit-status"), problemBox(problem.detail, fixes));
}
