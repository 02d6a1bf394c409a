// What the page did, as curl commands and as a Python program.

import { BASE, formFields, session } from "./api.js";
import { button, byId, escaped, fill, h } from "./dom.js";

// What a terminal or an editor might act on, or hide.
const UNPRINTABLE = /[\p{C}\p{Zl}\p{Zp}]/gu;
const steps = new Map();

function shellWord(text) {
  if (/^[\w@%+=:,./-]+$/.test(text)) return text;
  if (!text.match(UNPRINTABLE)) return `'${text.replaceAll("'", "'\\''")}'`;
  const octal = (letter) =>
    [...new TextEncoder().encode(letter)]
      .map((byte) => `\\${byte.toString(8).padStart(3, "0")}`)
      .join("");
  return `$'${text.replace(/['\\!]/g, octal).replace(UNPRINTABLE, octal)}'`;
}

function python(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(python).join(", ")}]`;
  if (typeof value === "object") {
    return `{${Object.entries(value)
      .map((pair) => pair.map(python).join(": "))
      .join(", ")}}`;
  }
  const spelt = (letter) => `\\U${letter.codePointAt(0).toString(16).padStart(8, "0")}`;
  return JSON.stringify(value).replace(UNPRINTABLE, spelt);
}

function pythonCall(callee, first, options) {
  const keywords = Object.entries(options).map(([name, value]) => `${name}=${python(value)}`);
  const parts = [...first.map(python), ...keywords];
  const line = `${callee}(${parts.join(", ")})`;
  return line.length <= 60 ? line : `${callee}(\n${parts.map((one) => `    ${one},\n`).join("")})`;
}

function curl(path, ...parts) {
  const key = session.token ? ['-H "Authorization: Bearer $FITLINE_API_KEY"'] : [];
  return [`curl ${shellWord(BASE + path)}`, ...key, ...parts].join(" \\\n  ");
}

/** With --form-string, since -F would read a file for a value that starts with @ or <. */
function upload(file, options) {
  const isPlain = /^\w[\w.-]*$/.test(file.name);
  const name = isPlain ? file.name : `"./${file.name.replace(/["\\]/g, "\\$&")}"`;
  const fields = formFields(options).map((pair) => `--form-string ${shellWord(pair.join("="))}`);
  return [`-F ${shellWord(`file=@${name}`)}`, ...fields];
}

function record(key, title, inShell, inPython) {
  steps.set(key, { title, curl: inShell, Python: inPython });
  draw();
}

/** `variable` names the model in Python. */
export function recordFit(variable, title, file, options) {
  const call = pythonCall(`${variable} = client.fit`, [file.name], options);
  const shown = `print(${variable}.summary())`;
  record(variable, title, curl("fit", ...upload(file, options)), `${call}\n${shown}`);
}

export function recordModel({ model_id: id }, source) {
  steps.clear();
  if (source) return recordFit("model", "Fit", source.file, source.options);
  const inPython = `model = client.model(${python(id)})\nprint(model.summary())`;
  record("model", "Open the model", curl(`models/${id}`), inPython);
}

export function recordRow(id, row, options) {
  const body = JSON.stringify({ model_id: id, data: [row], ...options }).replace(
    UNPRINTABLE,
    escaped,
  );
  const inShell = curl(
    "predict",
    "-H 'Content-Type: application/json'",
    `--data-binary ${shellWord(body)}`,
  );
  const call = pythonCall("answer = model.predict", [[row]], options);
  record(
    "row",
    "Predict a row",
    inShell,
    `${call}\nprint(answer.predictions, answer.lower, answer.upper)`,
  );
}

export function recordFile(id, file, options, output) {
  const parts = upload(file, { model_id: id, ...options });
  const inShell = curl(
    "predict",
    "-H 'Accept: text/csv'",
    ...parts,
    `-o ${shellWord(`./${output}`)}`,
  );
  const call = pythonCall("table = model.predict_csv", [file.name], options);
  record("file", "Add predictions to a file", inShell, `${call}\ntable.save(${python(output)})`);
}

export function forget(key) {
  if (steps.delete(key)) draw();
}

function draw() {
  const key = session.token ? "  # The key is read from FITLINE_API_KEY." : "";
  const openings = {
    curl: [],
    Python: [`import fitline\n\nclient = fitline.Client(${python(BASE.slice(0, -1))})${key}`],
  };
  const scripts = Object.entries(openings).map(([language, opening]) => {
    const body = [...steps.values()].map((step) => `# ${step.title}\n${step[language]}`);
    return script(language, [...opening, ...body].join("\n\n"));
  });
  fill(byId("scripts"), scripts);
  byId("code").hidden = false;
}

function script(language, text) {
  const block = h(
    "pre",
    { tabindex: 0, role: "group", "aria-label": language },
    h("code", null, text),
  );
  // Unlike the clipboard's own interface, this also works over plain HTTP.
  const copy = button(
    "Copy",
    () => {
      getSelection().selectAllChildren(block);
      if (document.execCommand("copy")) fill(copy, "Copied");
    },
    "link",
  );
  return h("div", null, h("div", { class: "row spread" }, h("h3", null, language), copy), block);
}
