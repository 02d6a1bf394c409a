import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

declare const process: { argv: string[] };

const client = createClient<paths>({ baseUrl: process.argv[2] });

// @ts-expect-error The types are real ones, which refuse an unknown solver.
const wrong: components["schemas"]["FitRequest"] = { X: [1], y: [1], solver: "guess" };

const fit = await client.POST("/fit", { body: { X: [[1], [2], [3], [4]], y: [2, 5, 4, 9] } });
if (!fit.data || !("coefficients" in fit.data)) throw new Error(JSON.stringify(fit.error));

const { model_id } = fit.data;
const predictions = [];
for (const rows of [{ X: [5] }, { data: [{ x1: 6 }] }, { data: { x1: [7] } }]) {
  const answer = await client.POST("/predict", { body: { model_id, ...rows } });
  if (typeof answer.data !== "object") throw new Error(JSON.stringify(answer.error));
  predictions.push(...answer.data.predictions);
}
console.log(JSON.stringify(predictions));
