// Calls to the service. Every address is relative, so a proxy's prefix needs no setting.

export const BASE = new URL(".", location.href).href;
const TOKEN = `fitline session ${BASE}`;

/** An error answer, or a failure that is worded like one. */
export class Problem extends Error {
  constructor(fields) {
    super(fields.detail);
    Object.assign(this, fields);
  }
}

export const session = {
  get token() {
    try {
      return localStorage.getItem(TOKEN);
    } catch {
      return null; // A browser that blocks cookies blocks this too.
    }
  },
  set token(value) {
    if (value) localStorage.setItem(TOKEN, value);
    else localStorage.removeItem(TOKEN);
  },
  /** Resolves once the user has signed in. */
  renew: null,
};

const credentials = () => (session.token ? { Authorization: `Session ${session.token}` } : {});

export const modelPath = (id, rest = "") => `models/${encodeURIComponent(id)}${rest}`;

/** Options as the fields of a form, in which a list or an object is JSON text. */
export const formFields = (options) =>
  Object.entries(options).map(([name, value]) => [
    name,
    typeof value === "string" ? value : JSON.stringify(value),
  ]);

/** By hand, since FormData would change the line breaks in a column's name. */
function multipart(file, options) {
  const boundary = `fitline${crypto.getRandomValues(new Uint32Array(4)).join("")}`;
  const head = (name) => `--${boundary}\r\nContent-Disposition: form-data; name="${name}"`;
  const fields = formFields(options).map(([name, text]) => `${head(name)}\r\n\r\n${text}\r\n`);
  const parts = [...fields, `${head("file")}; filename="rows"\r\n\r\n`, file];
  const type = `multipart/form-data; boundary=${boundary}`;
  return new Blob([...parts, `\r\n--${boundary}--\r\n`], { type });
}

/** XMLHttpRequest, since fetch cannot report an upload's progress. */
function exchange(method, path, { file, options, headers, signal, onUpload }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const request = new XMLHttpRequest();
    const json = options && new Blob([JSON.stringify(options)], { type: "application/json" });
    request.open(method, path);
    request.responseType = "blob";
    for (const header of Object.entries({ ...credentials(), ...headers })) {
      request.setRequestHeader(...header);
    }
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded, event.total);
    request.onload = () => resolve(request);
    request.onabort = () => reject(signal?.reason);
    request.onerror = async () => reject(await unreachable(file));
    signal?.addEventListener("abort", () => request.abort());
    request.send(file ? multipart(file, options) : json);
  });
}

async function unreachable(file) {
  try {
    await file?.slice(0, 1).arrayBuffer();
  } catch {
    const detail = "The file has changed or moved since it was chosen. Choose it again.";
    return new Problem({ code: "file_changed", detail });
  }
  const detail = "The service did not answer. Check the connection, and try again.";
  return new Problem({ code: "unreachable", detail });
}

/** The answer's `status`, `header(name)` and `blob`. A lapsed sign-in is renewed on the way. */
export async function send(method, path, request = {}) {
  const answer = await exchange(method, path, request);
  const { status, response: blob } = answer;
  const header = (name) => answer.getResponseHeader(name);
  if (status < 400) return { status, header, blob };
  if (header("Content-Type") !== "application/problem+json") {
    const why = status === 413 ? "refused a file of this size" : `answered with status ${status}`;
    throw new Problem({ status, code: "proxy", detail: `A proxy before the service ${why}.` });
  }
  if (status !== 401 || request.headers?.Authorization) {
    throw new Problem(JSON.parse(await blob.text()));
  }
  await session.renew();
  return send(method, path, request);
}

export async function call(method, path, request) {
  return JSON.parse(await (await send(method, path, request)).blob.text());
}

/** One of a model's plots, or null if it has none of that kind. */
export async function plot(id, kind, signal) {
  try {
    return (await send("GET", modelPath(id, `/plots/${kind}`), { signal })).blob;
  } catch (error) {
    if (error.code === "plot_not_applicable") return null;
    throw error;
  }
}

export const mainPlot = (model, signal) =>
  plot(model.model_id, model.family === "binomial" ? "calibration" : "fit", signal);

/** A DELETE that still goes out when the page is closing. */
export const removeOnLeaving = (path) =>
  fetch(path, { method: "DELETE", headers: credentials(), keepalive: true }).catch(() => {});
