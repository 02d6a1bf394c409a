// Builds elements. Text only ever goes in as text nodes.

export const byId = (id) => document.getElementById(id);

/** `h("p", {class: "note"}, "text", child)`. False, null and undefined are left out. */
export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity).filter(isShown)) {
    element.append(child instanceof Node ? child : visible(String(child)));
  }
  return element;
}

const isShown = (value) => value !== false && value !== null && value !== undefined;

/** Control and direction characters are spelt out, so that they cannot hide or reorder text. */
const visible = (text) => text.replace(/(?![\n\u200c\u200d])[\p{Cc}\p{Cf}]/gu, escaped);

export const escaped = (text) =>
  text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

// A quoted name is matched first, so that backticks within one mean nothing.
const CODE = /"[^"]*"|`([^`"]+)`/g;

/** What a message sets in backticks: options, some with a value. */
export const codeIn = (message) => [...message.matchAll(CODE)].flatMap((found) => found[1] ?? []);

export function prose(message) {
  const pieces = [];
  let done = 0;
  for (const found of message.matchAll(CODE)) {
    if (!found[1]) continue;
    pieces.push(message.slice(done, found.index), h("code", null, found[1]));
    done = found.index + found[0].length;
  }
  return [...pieces, message.slice(done)];
}

export const button = (label, onclick, kind) =>
  h("button", { type: "button", class: kind, onclick }, label);

export function notes(warnings) {
  const messages = [...new Set(warnings.map((one) => one.message))];
  const paragraphs = messages.map((message) => h("p", null, prose(message)));
  return messages.length > 0 && h("div", { class: "note" }, paragraphs);
}

export const table = (kind, headings, rows) =>
  h("table", { class: kind }, h("thead", null, h("tr", null, headings)), h("tbody", null, rows));

export const heading = (text, kind) => h("th", { scope: "col", class: kind }, text);

/** A row of cells under a heading of its own. */
export const row = (title, cells) =>
  h(
    "tr",
    null,
    h("th", { scope: "row" }, title),
    cells.map((cell) => h("td", null, cell)),
  );

/** A box that scrolls, by keyboard too. */
export const scrolling = (label, content) =>
  h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, content);

export function picture(blob, alt) {
  const src = URL.createObjectURL(blob);
  return h("img", { src, alt, onload: () => URL.revokeObjectURL(src) });
}

/** Moves the keyboard and the view to what has just appeared. */
export function reveal(element, block = "start") {
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

/** Calls back with each file that is chosen, even the same one again. */
export function onFile(input, take) {
  input.addEventListener("change", () => {
    const [file] = input.files;
    input.value = "";
    if (file) take(file);
  });
}
