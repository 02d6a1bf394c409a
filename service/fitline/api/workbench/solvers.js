// The four least-squares solvers on one request, side by side. Their models are deleted at once.

import { activity, problemBox } from "./activity.js";
import { Problem, plot } from "./api.js";
import { recordFit } from "./code.js";
import { byId, fill, h, heading, picture, row, scrolling, table } from "./dom.js";
import { withScratchModel } from "./fitting.js";
import { number, share } from "./format.js";
import { OF_DESCENT, without } from "./trial.js";

const NOT_FOR = {
  ols: [...OF_DESCENT, "standardize"],
  batch: ["batch_size"],
  sgd: ["batch_size"],
  minibatch: [],
};
const NOT_FOR_ANY = ["name", "auto", "solver", "alpha", "l1_ratio", "n_components"];
const MOST_TERMS = 12;

const running = activity(byId("solvers-status"));
let offered;

/** Descent is for least squares with no penalty, so other models are offered nothing. */
export function offerSolvers(model, source) {
  running.stop();
  fill(byId("solver-results"));
  // Where `auto` or a remedy brought a curve or a family, the form's own request is run.
  const isPlain = model.family === "gaussian" && !model.smooths?.length;
  const options = isPlain && !model.auto ? source?.options : (source?.asked ?? source?.options);
  const fits = model.family !== "binomial" && !model.by && !model.absorbed;
  const isAskedPlain =
    (options?.family ?? "gaussian") === "gaussian" && !/\bs\(/.test(options?.formula);
  offered = options && fits && isAskedPlain && { file: source.file, options };
  byId("solvers").hidden = !offered;
}

byId("run-solvers").addEventListener("click", () => running.run("Fitting", runAll));

async function runAll(run) {
  const { file, options } = offered;
  const results = [];
  const [summary, figures] = [h("div"), h("div", { class: "quartet" })];
  fill(byId("solver-results"), summary, figures);
  for (const [solver, unused] of Object.entries(NOT_FOR)) {
    const own = { ...without(options, [...NOT_FOR_ANY, ...unused]), solver };
    const report = (stage, ...counts) =>
      run.report(stage ? `${solver}, ${stage}` : solver, ...counts);
    let shown;
    try {
      shown = await withScratchModel(file, own, { ...run, report }, (model) => {
        results.push(model);
        return pictures(model, run.signal);
      });
      run.signal.throwIfAborted();
      recordFit(solver, `The solver ${solver}`, file, own);
      fill(summary, figureTable(results));
    } catch (error) {
      // One solver may diverge, and the others are still worth seeing.
      if (!(error instanceof Problem) || error.status !== 422) throw error;
      shown = problemBox(error.detail);
    }
    figures.append(h("figure", null, h("h3", null, solver), shown));
  }
}

async function pictures({ model_id: id, solver, training }, signal) {
  const line = await plot(id, "fit", signal);
  const cost = training && (await plot(id, "cost", signal));
  return [
    line && picture(line, `The fit by ${solver}`),
    cost
      ? picture(cost, `The cost curve of ${solver}`)
      : h("p", { class: "aside" }, "No cost curve: it goes to the least cost in one step."),
  ];
}

function figureTable(models) {
  const each = (title, show) => row(title, models.map(show));
  const estimate = (term) => (model) =>
    number(model.coefficients.find((one) => one.term === term)?.estimate, 5);
  const { coefficients, formula } = models[0];
  const rows = [
    each("Converged", ({ training }) => (training?.converged === false ? "no" : "yes")),
    each("Epochs", ({ training }) => number(training?.epochs)),
    each("R²", ({ metrics }) => share(metrics.r2)),
    each("Training RMSE", ({ metrics }) => number(metrics.rmse, 6)),
    coefficients
      .slice(0, MOST_TERMS)
      .map(({ term }) => each(h("code", null, term), estimate(term))),
  ];
  const headings = [h("td"), models.map((model) => heading(model.solver))];
  const cut = coefficients.length > MOST_TERMS && ` (the first ${MOST_TERMS} terms)`;
  const caption = h("p", { class: "kicker" }, formula, cut);
  return [caption, scrolling("The solvers' figures", table(null, headings, rows))];
}
