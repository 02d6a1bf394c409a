// Predicts a typed row, or hands back a file with predictions added.

import { activity } from "./activity.js";
import { call, modelPath, send } from "./api.js";
import { recordFile, recordRow } from "./code.js";
import { byId, fill, h, notes, onFile } from "./dom.js";
import { badge, cell, count, inWords, number, range } from "./format.js";
import { Options, complain, labelled, schemaOf } from "./options.js";

const CHOICES = ["interval", "level", "scale", "unseen"];
// A CSV answer names its warnings. Up to this size, the file is sent again to get their words.
const MOST_BYTES_TWICE = 20e6;
const AS_A_FILE = { keep: "*", spreadsheet: true };
const SCALES = { original: "median", original_mean: "mean", link: "linear predictor" };

const predicting = activity(byId("predict-status"));
let options, model, source, withdraw;
let fields = [];

export function startPredict(openapi) {
  const schema = schemaOf(openapi, "/predict");
  const ofReading = Object.keys(schemaOf(openapi, "/columns")).filter(
    (name) => name !== "file" && name in schema,
  );
  options = new Options(schema);
  fill(
    byId("predict-options"),
    options.group("Interval and scale", CHOICES),
    options.group("How to read the new rows", ofReading),
  );
  byId("row-form").addEventListener("submit", (event) => {
    event.preventDefault();
    predictRow();
  });
  onFile(byId("new-file"), (file) => {
    // The file that was fitted is read as it was then.
    const asFitted = Object.entries(file.name === source?.file.name ? source.options : {});
    options.set(Object.fromEntries(asFitted.filter(([name]) => ofReading.includes(name))));
    predictFile(file);
  });
}

export function offerPredictions(shown, itsSource) {
  [model, source, fields] = [shown, itsSource, []];
  options.reset();
  fill(byId("row-fields"));
  byId("predict").hidden = false;
  start("Loading", async ({ signal }) => {
    const answer = await call("GET", modelPath(model.model_id, "/features"), { signal });
    options.set(answer.options);
    fields = answer.features.map(featureField);
    fill(
      byId("row-fields"),
      fields.map((field) => field.element),
    );
  });
}

function start(label, work, explain) {
  withdraw?.();
  options.clearProblem();
  fill(byId("prediction"));
  predicting.run(label, work, explain);
}

function featureField(feature) {
  const { name, kind, unit, typical, n_levels: nLevels } = feature;
  const levels = kind === "boolean" ? ["false", "true"] : (feature.levels ?? []);
  const first = cell(typical, feature.levels ? null : unit);
  const isWhole = kind === "boolean" || levels.length === nLevels;
  const isListed = isWhole && [...levels, ""].includes(first);
  const choices = [...levels, ""].map((one) =>
    h("option", { value: one, selected: one === first }, one || "(no value)"),
  );
  const control = isListed
    ? h("select", null, choices)
    : h("input", { value: first, autocomplete: "off", autocapitalize: "off", dir: "auto" });
  const help = nLevels && !isListed ? `one of ${count(nLevels, "level")}` : range(feature);

  // What was typed goes as text, so that the service reads it as it would read a file's cell.
  function value() {
    const text = control.value;
    if (text === first) return typical;
    const isNumber = isListed && kind === "number" && String(Number(text)) === text;
    return isNumber ? Number(text) : text.trim() || null;
  }
  return { name, control, value, element: labelled(h("bdi", null, name), control, help) };
}

function predictRow() {
  const row = Object.fromEntries(fields.map(({ name, value }) => [name, value()]));
  const ofCells = [...CHOICES, "decimal", "date_order"];
  const asked = Object.fromEntries(
    Object.entries(options.values).filter(([n]) => ofCells.includes(n)),
  );

  async function work({ signal }) {
    const body = { model_id: model.model_id, data: [row], ...asked };
    const answer = await call("POST", "predict", { options: body, signal });
    recordRow(model.model_id, row, asked);
    fill(byId("prediction"), sentence(answer, asked), notes(answer.warnings));
  }

  start("Predicting", work, (problem) => {
    const isSettledByOption = problem.code.startsWith("ambiguous");
    const named = ({ name }) => problem.detail.includes(`column "${name}"`);
    const field = !isSettledByOption && fields.find(named);
    if (field) return (withdraw = complain(field.control, problem.detail));
    return options.explain(problem, predictRow);
  });
}

/** What a prediction is of. On an original scale, a transformed target is turned back. */
function subject(scale) {
  if (scale !== "model" && scale !== "link" && model.family === "gaussian") {
    return `${model.target}, turned back to the original units (the ${SCALES[scale]})`;
  }
  if (scale === "link") return `The ${SCALES.link} of ${model.target}`;
  if (model.family !== "binomial") return model.target;
  const { positive_level: level, target } = model;
  return `The probability ${level ? `that ${target} is ${level}` : `of ${target}`}`;
}

/** The verdict is by now a screen away, so what is not sound is said again beside the figure. */
const doubt = (use) => model.verdict[use] !== "sound" && [" ", badge(model.verdict[use])];

function sentence(answer, { interval, level = model.level }) {
  const [value, low, high] = [answer.predictions, answer.lower, answer.upper].map(
    (values) => values?.[0] ?? null,
  );
  // Enough digits to tell the two ends apart.
  const needed = Math.ceil(Math.log10(Math.abs(value / (high - low)))) + 2;
  const digits = Number.isFinite(needed) ? Math.min(15, Math.max(4, needed)) : 6;
  const figure = h("strong", null, value === null ? "None" : number(value, digits));
  const bounds = [
    `${cell(level, "%")} ${interval} interval: ${number(low, digits)} to ${number(high, digits)}`,
    interval === "prediction" && doubt("intervals"),
  ];
  return h(
    "p",
    { class: "equation answer" },
    h("small", null, subject(answer.scale)),
    h("span", null, figure, doubt("predictions")),
    (low !== null || high !== null) && [" ", h("span", null, bounds)],
  );
}

function predictFile(file) {
  const asked = options.values;
  const name = `${file.name.replace(/(\.[^.]*)?(\.gz)?$/, "")}-predictions.csv`;

  async function work(run) {
    const request = { file, options: { model_id: model.model_id, ...asked }, ...run };
    const { blob, header } = await send("POST", "predict", {
      ...request,
      options: { ...request.options, ...AS_A_FILE },
      headers: { Accept: "text/csv" },
    });
    const codes = header("Fitline-Warnings");
    let warnings = codes ? [{ message: `Warnings: ${inWords(codes)}.` }] : [];
    if (codes && file.size <= MOST_BYTES_TWICE)
      ({ warnings } = await call("POST", "predict", request));
    recordFile(model.model_id, file, { ...asked, ...AS_A_FILE }, name);
    const link = download(blob, name);
    const about = h(
      "small",
      null,
      "Your columns, with predictions added: ",
      subject(header("Fitline-Scale")),
    );
    fill(byId("prediction"), h("p", { class: "equation answer" }, about, link), notes(warnings));
    link.click();
  }

  start("Predicting", work, (problem) => options.explain(problem, () => predictFile(file)));
}

let lastDownload;

function download(blob, name) {
  URL.revokeObjectURL(lastDownload);
  lastDownload = URL.createObjectURL(blob);
  return h("a", { href: lastDownload, download: name }, name);
}
