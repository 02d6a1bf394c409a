// Tries a remedy or `auto`, and shows before beside after. The new model is stored only if kept.

import { activity } from "./activity.js";
import { mainPlot } from "./api.js";
import { forget, recordFit } from "./code.js";
import { button, fill, h, heading, picture, reveal, row, table } from "./dom.js";
import { fit, withScratchModel } from "./fitting.js";
import { USES, badge, inWords, number } from "./format.js";

export const METRICS = { rmse: "RMSE", deviance: "mean deviance" };
export const OF_SOLVERS = ["solver", "alpha", "l1_ratio", "n_components", "standardize"];
export const OF_DESCENT = ["learning_rate", "max_epochs", "tolerance", "batch_size"];

export const without = (options, names) =>
  Object.fromEntries(Object.entries(options).filter(([name]) => !names.includes(name)));

/** JSON Merge Patch, in which remedies are written. */
function merged(target, patch) {
  const isObject = (value) => value?.constructor === Object;
  if (!isObject(patch)) return patch;
  const entries = new Map(Object.entries(isObject(target) ? target : {}));
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) entries.delete(name);
    else entries.set(name, merged(entries.get(name), value));
  }
  return Object.fromEntries(entries);
}

// A plan has the `options` to fit with, and `errors(after)`: held-out errors on the same rows.

export const remedyTrial = (source, finding) => ({
  title: `With the remedy for ${inWords(finding.code)}`,
  options: merged(source.options, finding.remedy),
  errors: () => finding.remedy_effect,
});

export function autoTrial({ options, asked = options }, model) {
  const chosenByAuto = [...OF_SOLVERS, ...OF_DESCENT, "select", "max_vif", "fit_intercept"];
  // A kept remedy may have set `searched`, which `auto` settles for itself.
  let start = without(options, [...chosenByAuto, "searched"]);
  // A remedy's formula would tie the search to its scale, so only its columns are passed on.
  if (options.formula && !asked.formula) {
    const { target, scale, clip } = asked;
    const columns = {
      target,
      features: model.features,
      ...(scale && { scale }),
      ...(clip && { clip }),
    };
    start = { ...columns, ...without(start, ["formula", "scale", "clip"]) };
  }
  const isPlain = !["formula", "clip", ...chosenByAuto].some((name) => name in options);
  return {
    title: "With auto",
    options: { ...start, auto: true },
    errors: ({ auto }) => ({
      ...auto,
      before: auto.baseline,
      after: auto.chosen,
      isOfAnother: !isPlain,
      isRefitted: isPlain,
    }),
  };
}

let endTrial;

/** Gives what runs a plan against this model, in a slot. Any earlier trial is ended. */
export function trials(source, before, adopt) {
  endTrial?.();
  return (plan, slot) => {
    endTrial?.();
    const origin = document.activeElement;
    const [status, result] = [h("div"), h("div")];
    const task = activity(status);
    const { file, asked = source.options } = source;
    const { name, ...unnamed } = plan.options;
    fill(slot, result, status);
    endTrial = () => {
      task.stop();
      fill(slot);
      forget("trial");
    };

    // The same request gives the same model, this time to stay, and under its name.
    async function keep(run) {
      adopt(await fit(file, plan.options, run), { file, options: plan.options, asked });
    }

    function discard() {
      endTrial();
      origin.focus();
    }

    task.run("Fitting", async (run) => {
      const look = async (model) => [model, await mainPlot(model, run.signal)];
      const [after, afterPlot] = await withScratchModel(file, unnamed, run, look);
      const plots = { Before: await mainPlot(before, run.signal), After: afterPlot };
      run.signal.throwIfAborted();
      recordFit("trial", plan.title, file, unnamed);
      const label = name ? `Keep it as the next version of ${name}` : "Keep the new model";
      const figures = Object.entries(plots).map(([title, image]) =>
        h("figure", null, image && [h("h3", null, title), picture(image, `${title}: the fit`)]),
      );
      const panel = h(
        "div",
        { class: "panel stack", role: "group", "aria-label": "Before and after" },
        h("h3", null, plan.title),
        comparison(before, after, plan.errors(after)),
        h("div", { class: "pair" }, figures),
        h(
          "div",
          { class: "row" },
          button(label, () => task.run("Keeping", keep), "primary"),
          button("Discard it", discard),
        ),
      );
      fill(result, panel);
      reveal(panel);
    });
  };
}

function comparison(before, after, errors) {
  const both = (title, show) => row(title, [before, after].map(show));
  const rows = [
    errors && row(`Held-out ${METRICS[errors.metric]}`, errorCells(errors)),
    Object.entries(USES).map(([use, title]) => both(title, (one) => badge(one.verdict[use]))),
    both("Findings", (one) => one.findings.map(inWords).join(", ") || "none"),
    both("Formula", (one) => h("code", { class: "long" }, one.formula)),
    both("Fitted by", (one) => method(one)),
    both("Rows", (one) => number(one.n_obs)),
  ];
  const basis = errors
    ? [
        `Both errors are of the same ${number(errors.n_held_out)} held-out rows. Lower is better.`,
        errors.isRefitted && " For the first, auto fitted the plain model again, on its own rows.",
      ]
    : "No held-out error was measured for this remedy.";
  const headings = [h("td"), heading("Before"), heading("After")];
  return [table("words", headings, rows), h("p", { class: "aside" }, basis)];
}

function method({ solver, family, covariance }) {
  const errors = covariance && covariance !== "classical" && `${covariance} errors`;
  return [solver, family !== "gaussian" && family, errors].filter(Boolean).join(", ");
}

function errorCells({ before, after, isOfAnother }) {
  const change = before && after !== null ? (100 * (after - before)) / before : null;
  const size = Math.abs(change).toFixed(1);
  const gain = size === "0.0" ? "no change" : `${size}% ${change < 0 ? "lower" : "higher"}`;
  if (isOfAnother) {
    const plain = `A plain model of the same columns has ${number(before)}.`;
    return [["Not measured", h("small", null, plain)], h("strong", null, number(after))];
  }
  const strong = (value) => h("strong", null, number(value));
  return [strong(before), [strong(after), change !== null && ` (${gain})`]];
}
