// The sign-in form. The key is sent once, and kept nowhere.

import { activity } from "./activity.js";
import { Problem, call, send, session } from "./api.js";
import { byId } from "./dom.js";
import { dropAllScratch } from "./fitting.js";

const REFUSALS = {
  invalid_key: "This service has no such key.",
  predict_only_key: "That key may only predict. The workbench needs a full key.",
};
const signingIn = activity(byId("sign-in-status"));
const waiting = [];

function show(isAsking) {
  byId("sign-in").hidden = !isAsking;
  document.body.classList.toggle("signed-out", isAsking);
  byId("sign-out").hidden = isAsking || !session.token;
  if (isAsking) byId("key").focus();
}

async function signIn() {
  // A header holds bytes, not letters.
  const key = String.fromCharCode(...new TextEncoder().encode(byId("key").value.trim()));
  try {
    const headers = { Authorization: `Bearer ${key}` };
    session.token = (await call("POST", "session", { headers })).token;
  } catch (error) {
    throw Object.hasOwn(REFUSALS, error.code) ? new Problem({ detail: REFUSALS[error.code] }) : error;
  }
  try {
    await send("GET", "models?limit=1", { headers: { Authorization: `Session ${session.token}` } });
  } catch (error) {
    if (error.status !== 401) throw error;
    throw new Problem({ detail: "The key is right, but signing in needs cookies. Allow them here." });
  }
  byId("key").value = "";
  show(false);
  for (const resume of waiting.splice(0)) resume();
}

export function startSession() {
  show(false);
  session.renew = () => {
    show(true);
    return new Promise((resume) => waiting.push(resume));
  };
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    signingIn.run("Signing in", signIn);
  });
  byId("sign-out").addEventListener("click", () =>
    activity(byId("start-status")).run("Signing out", async () => {
      session.renew = () => Promise.reject(new Problem({ code: "lapsed" }));
      await dropAllScratch();
      await send("DELETE", "session").catch((error) => {
        if (error.code !== "lapsed") throw error;
      });
      session.token = null;
      location.replace(".");
    }),
  );
}
