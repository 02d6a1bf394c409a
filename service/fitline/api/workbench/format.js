// Numbers, names and grades for a reader, spelt as the report spells them.

import { h } from "./dom.js";

export const USES = {
  predictions: "Predictions",
  intervals: "Prediction intervals",
  coefficients: "Coefficients",
  p_values: "p-values",
};
const GRADES = {
  sound: ["sound", "Sound"],
  not_checked: ["unchecked", "Not checked"],
  care: ["care", "Take care"],
  do_not_trust: ["unsound", "Do not trust"],
  not_given: ["absent", "Not given"],
};

export const badge = (rating) =>
  h("span", { class: `badge ${GRADES[rating][0]}` }, GRADES[rating][1]);

/** At least `digits` significant digits, and no exponent at everyday sizes. */
export function number(value, digits = 4) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  const whole = Math.floor(Math.log10(size)) + 1;
  const text =
    size && (size < 1e-4 || size >= 1e15)
      ? value.toExponential(digits - 1).replace("+", "")
      : value.toLocaleString("en", { maximumSignificantDigits: Math.max(digits, whole) });
  return text.replaceAll("-", "−");
}

/** Never rounded up to a perfect fit. */
export function share(value) {
  if (value === null || value === undefined) return "–";
  return value < 1 && value >= 0.9995 ? "> 0.999" : value.toFixed(3).replace("-", "−");
}

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** A cell as someone would type it. */
export function cell(value, unit) {
  if (typeof value !== "number") return String(value ?? "");
  return unit === "%" ? `${+(100 * value).toPrecision(12)}%` : String(value);
}

export function range({ low, high, unit }) {
  if (low === null) return "";
  const brief = (end) => (Number.isFinite(end) && end % 1 ? +end.toPrecision(7) : end);
  const suffix = unit === "h:mm:ss" ? " days" : unit && unit !== "%" ? ` ${unit}` : "";
  return `${cell(brief(low), unit)} to ${cell(brief(high), unit)}${suffix}`;
}

export const modelName = (model) =>
  model.name ? `${model.name}@${model.version}` : model.model_id.slice(0, 8);

export const inWords = (code) => code.replace("non_", "non-").replaceAll("_", " ");
