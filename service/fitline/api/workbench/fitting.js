// A fit as a job that can be followed and cancelled, and the models that must not outlive the page.

import { Problem, call, modelPath, removeOnLeaving, send } from "./api.js";
import { number } from "./format.js";

const POLL_MS = 400;
// The paths of jobs and models that serve only a comparison.
const scratch = new Set();

export const dropAllScratch = () => Promise.all([...scratch].map(removeOnLeaving));

addEventListener("pagehide", dropAllScratch);

/** What `look` makes of a model that is stored only for as long as that takes. */
export async function withScratchModel(file, options, run, look) {
  const model = await fit(file, options, { ...run, isScratch: true });
  const path = modelPath(model.model_id);
  scratch.add(path);
  try {
    return await look(model);
  } finally {
    await send("DELETE", path);
    scratch.delete(path);
  }
}

/** The fit's answer. Once it is cancelled, no model is left, however far it had come. */
export async function fit(file, options, { signal, report, onUpload, isScratch }) {
  signal.throwIfAborted();
  // Hanging up after the upload could lose the name of a job, so then the answer is waited for.
  const upload = new AbortController();
  let isSent = false;
  signal.addEventListener("abort", () => isSent || upload.abort(signal.reason));
  let answer = await call("POST", "fit", {
    file,
    options,
    headers: { Prefer: "respond-async, wait=1" },
    signal: upload.signal,
    onUpload(done, total) {
      isSent = done === total;
      onUpload(done, total);
    },
  });
  if (answer.job_id) {
    const path = `jobs/${answer.job_id}`;
    if (isScratch) scratch.add(path);
    const id = await follow(path, signal, report).finally(() => scratch.delete(path));
    answer = await call("GET", modelPath(id));
  }
  if (signal.aborted) await send("DELETE", modelPath(answer.model_id));
  signal.throwIfAborted();
  return answer;
}

async function follow(path, signal, report) {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, POLL_MS));
    let job;
    try {
      job = await call(signal.aborted ? "DELETE" : "GET", path);
    } catch (error) {
      const isPassing = error.status === 503 || ["unreachable", "proxy"].includes(error.code);
      if (error.code === "job_ended") job = await call("GET", path);
      else if (!isPassing || signal.aborted) throw error;
      else {
        report("waiting for the service to answer again");
        continue;
      }
    }
    if (job.model_id) return job.model_id;
    if (job.problem) throw signal.aborted ? signal.reason : new Problem(job.problem);
    const { stage, done, total } = job.progress ?? {};
    const counted = total ? ` (${number(done)} of ${number(total)})` : "";
    report(stage && stage + counted, done, total);
  }
}
