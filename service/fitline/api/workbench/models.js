// The list of stored models, with their versions and aliases.

import { activity } from "./activity.js";
import { call, modelPath } from "./api.js";
import { button, byId, fill, h, heading, table } from "./dom.js";
import { count, modelName, number, share } from "./format.js";

const PAGE = 15;
const loading = activity(byId("models-status"));
let onOpen, cursor, shownId;
let models = [];

/** `open` gets the ID of a model that is picked. */
export function startModels(open) {
  onOpen = open;
  byId("prefix").addEventListener("input", () => listModels());
  byId("more-models").addEventListener("click", () => load(models));
}

export function listModels(currentId = shownId) {
  shownId = currentId;
  load([]);
}

function load(earlier) {
  const query = new URLSearchParams({ limit: PAGE, prefix: byId("prefix").value.trim() });
  if (earlier.length) query.set("cursor", cursor);
  loading.run("Listing", async ({ signal }) => {
    const page = await call("GET", `models?${query}`, { signal });
    [models, cursor] = [[...earlier, ...page.models], page.next_cursor];
    const headings = [
      heading("Model"),
      heading("Formula"),
      heading("Rows", "figure spare"),
      heading("R²", "figure spare"),
      heading("Fitted", "figure spare"),
      h("td"),
    ];
    fill(byId("model-list"), models.length > 0 && table("words", headings, models.map(modelRow)));
    fill(byId("model-count"), cursor && `${models.length} of `, count(page.total, "model"));
    byId("more-models").hidden = !cursor;
    if (earlier.length) byId("model-list").querySelectorAll("button")[earlier.length]?.focus();
  });
}

function modelRow(model) {
  const id = model.model_id;
  const name = modelName(model);
  const aliases = model.aliases.map((alias) => h("span", { class: "badge sound" }, alias));
  const fitted = new Date(model.created_at).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });
  const report = {
    href: modelPath(id, "/report"),
    target: "_blank",
    "aria-label": `Report of ${name}`,
  };
  return h(
    "tr",
    { "aria-current": String(id === shownId) },
    h(
      "th",
      { scope: "row" },
      button(name, () => onOpen(id), "link"),
      aliases,
    ),
    h("td", { class: "long" }, model.formula),
    h("td", { class: "figure spare" }, number(model.n_obs)),
    h("td", { class: "figure spare" }, share(model.r2)),
    h("td", { class: "figure spare" }, fitted),
    h("td", { class: "figure" }, h("a", report, "Report")),
  );
}
