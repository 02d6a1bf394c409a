// A model's verdict, findings and report.

import { activity } from "./activity.js";
import { call, mainPlot, modelPath, send } from "./api.js";
import { button, byId, fill, h, notes, picture, prose } from "./dom.js";
import { USES, badge, count, inWords, modelName, number, share } from "./format.js";
import { METRICS, autoTrial, remedyTrial, trials } from "./trial.js";

const [status, reportStatus] = [h("div"), h("div")];
const [loading, loadingReport] = [activity(status), activity(reportStatus)];

/** `source` is the file and options that made it, if the page has them. `adopt` takes a successor. */
export function showModel(model, source, adopt) {
  const id = model.model_id;
  const [figure, findings] = [h("figure"), h("div", { id: "findings" })];
  const trial = trials(source, model, adopt);
  const offer = (label, plan, aside) => {
    const slot = h("div", { class: "stack" });
    const start = button(label, () => trial(plan, slot));
    return h("div", { class: "stack" }, h("div", { class: "row" }, start, aside), slot);
  };
  const canSearch = source && !(model.auto || model.by || model.absorbed);
  const searchHelp = muted("Looks for curves, pairs and a better scale, judged on held-out rows.");
  loadingReport.stop();
  fill(
    byId("model"),
    h("h2", null, "Model of ", h("bdi", null, model.target)),
    h("p", { class: "equation", tabindex: 0 }, model.formula),
    h("p", { class: "kicker" }, facts(model).join(" · ")),
    h("div", { class: "opening" }, verdict(model), h("div", null, tiles(model), figure)),
    status,
    canSearch && offer("Try auto", autoTrial(source, model), searchHelp),
    findings,
    notes(model.warnings),
    report(id),
  );
  byId("model").hidden = false;

  loading.run("Checking", async ({ signal }) => {
    const checks = await call("GET", `diagnostics?model_id=${encodeURIComponent(id)}`, { signal });
    const remedy = (finding) =>
      source
        ? offer("Try the remedy", remedyTrial(source, finding))
        : h("p", { class: "aside" }, "To try its remedy, fit the file here: ", settings(finding));
    fill(
      findings,
      checks.findings.map((one) => article(one, one.remedy && remedy(one))),
    );
    const image = await mainPlot(model, signal);
    fill(figure, image && picture(image, `How well the model fits ${model.target}`));
  });
}

const muted = (...text) => h("span", { class: "muted" }, text);
const settings = (finding) => h("code", null, JSON.stringify(finding.remedy));

const facts = (model) =>
  [
    model.name ? `${modelName(model)} (${model.model_id})` : model.model_id,
    model.auto ? "chosen by auto" : model.solver,
    model.family !== "gaussian" && model.family,
    model.by && `${count(model.n_groups, "group")} by ${model.by.join(", ")}`,
  ].filter(Boolean);

function verdict(model) {
  const uses = Object.entries(USES).map(([use, title]) =>
    h(
      "div",
      null,
      h("dt", null, title, " ", badge(model.verdict[use])),
      h("dd", null, prose(model.verdict_reasons[use].join(" "))),
    ),
  );
  return h("dl", { class: "uses" }, uses);
}

function tiles({ family, metrics, test_metrics: test, cv_metrics: cv, auto, n_obs: rows }) {
  const held = test ?? cv;
  const units = (scale) => (scale?.startsWith("original") ? ", own units" : "");
  const figures = [
    family === "gaussian"
      ? ["R²", share(metrics.r2)]
      : ["Deviance explained", share(metrics.deviance_explained)],
    metrics.auc ? ["AUC", share(metrics.auc)] : !auto && ["Training RMSE", number(metrics.rmse)],
    auto
      ? [`Held-out ${METRICS[auto.metric]}${units(auto.options.scale)}`, number(auto.chosen)]
      : held && [`Held-out RMSE${units(held.scale)}`, number(held.rmse)],
    ["Rows", number(rows)],
  ];
  const tile = ([title, value]) => h("div", null, h("dt", null, title), h("dd", null, value));
  return h("dl", { class: "tiles" }, figures.filter(Boolean).map(tile));
}

function article(finding, action) {
  const title = inWords(finding.code).replace(/^./, (letter) => letter.toUpperCase());
  return h("article", null, h("h3", null, title), h("p", null, prose(finding.message)), action);
}

function report(id) {
  const path = modelPath(id, "/report");
  const holder = h("div");
  // The report refuses to be framed, so the frame gets a copy, in which nothing can run.
  async function load({ signal }) {
    const src = URL.createObjectURL((await send("GET", path, { signal })).blob);
    const onload = () => URL.revokeObjectURL(src);
    fill(holder, h("iframe", { src, sandbox: "", title: "The report", onload }));
  }
  const details = h(
    "details",
    { ontoggle: () => details.open && !holder.firstChild && loadingReport.run("Drawing", load) },
    h("summary", null, "The full report, with coefficients and plots"),
    reportStatus,
    holder,
  );
  const link = h("a", { href: path, target: "_blank" }, "Open the report in a new tab");
  return h("div", null, details, h("p", null, link));
}
