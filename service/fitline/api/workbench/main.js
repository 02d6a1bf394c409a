// Starts the page, and tells its sections which model is shown.

import { activity } from "./activity.js";
import { call, modelPath } from "./api.js";
import { recordModel } from "./code.js";
import { startData } from "./data.js";
import { byId, reveal } from "./dom.js";
import { showModel } from "./model.js";
import { listModels, startModels } from "./models.js";
import { offerPredictions, startPredict } from "./predict.js";
import { startSession } from "./session.js";
import { offerSolvers } from "./solvers.js";

// Where the page of a refused report or plot may ask to be sent back to.
const DOCUMENT = /^models\/[\w.@%-]+\/(report|plots\/\w+)(\?.*)?$/;
// By model ID: the file and the options of each fit that was made here.
const sources = new Map();
const starting = activity(byId("start-status"));
const opening = activity(byId("open-status"));

function show(model, source = sources.get(model.model_id)) {
  sources.set(model.model_id, source);
  history.replaceState(null, "", `#model=${encodeURIComponent(model.model_id)}`);
  showModel(model, source, show);
  offerPredictions(model, source);
  offerSolvers(model, source);
  recordModel(model, source);
  listModels(model.model_id);
  reveal(byId("model"));
}

function open(id) {
  const work = async ({ signal }) => show(await call("GET", modelPath(id), { signal }));
  opening.run("Opening", work, () => reveal(byId("open-status"), "center"));
}

function followAddress() {
  const id = new URLSearchParams(location.hash.slice(1)).get("model");
  if (id) open(id);
}

startSession();
starting.run("Starting", async () => {
  // The second asks for a sign-in, if the service has keys.
  const [openapi] = await Promise.all([call("GET", "openapi.json"), call("GET", "models?limit=1")]);
  const wanted = new URLSearchParams(location.hash.slice(1)).get("open");
  if (DOCUMENT.test(wanted)) return location.replace(wanted);
  startData(openapi, show);
  startPredict(openapi);
  startModels(open);
  listModels();
  document.querySelector("main").hidden = false;
  addEventListener("hashchange", followAddress);
  followAddress();
});
