// Work in progress, shown where it was asked for: a bar, a way to cancel, and then any error.

import { Problem } from "./api.js";
import { button, fill, h, prose } from "./dom.js";

// Quick work shows no bar, which would only flicker.
const QUIET_MS = 250;

/** `fixes` are pairs of a label and what its button does. */
export function problemBox(detail, fixes = []) {
  const buttons = fixes.map(([label, act]) => button(label, act));
  return h(
    "div",
    { class: "problem", role: "alert" },
    h("p", null, prose(detail)),
    buttons.length > 0 && h("div", { class: "row" }, buttons),
  );
}

/** One piece of work at a time in `slot`: a new one cancels the last. */
export function activity(slot) {
  let running;

  function stop() {
    running?.abort();
    running = null;
    fill(slot);
  }

  /** `work` gets a `signal` and `report`. `explain` may show a problem nearer to its cause. */
  async function run(label, work, explain) {
    stop();
    const own = (running = new AbortController());
    const origin = document.activeElement;
    const [bar, words] = [h("progress", { "aria-label": label }), h("span", { role: "status" })];
    const cancel = button("Cancel", () => {
      own.abort();
      origin?.focus();
    });
    const timer = setTimeout(() => {
      if (running === own) fill(slot, h("div", { class: "row" }, bar, cancel, words));
    }, QUIET_MS);

    function report(stage, done, total) {
      fill(words, stage ? `${label}: ${stage}` : `${label}…`);
      if (total) bar.value = done / total;
      else bar.removeAttribute("value");
    }

    function onUpload(done, total) {
      if (done < total) report("sending the file", done, total);
      else report();
    }

    report();
    try {
      await work({ signal: own.signal, report, onUpload });
      if (running === own) fill(slot);
    } catch (error) {
      if (running !== own) return;
      fill(slot);
      if (error === own.signal.reason) fill(slot, h("p", { role: "status" }, "Cancelled."));
      else if (!(error instanceof Problem)) {
        fill(slot, problemBox(`This is a bug in the workbench: ${error}`));
        throw error;
      } else if (!explain?.(error)) fill(slot, problemBox(error.detail));
    } finally {
      clearTimeout(timer);
    }
  }

  return { run, stop };
}
