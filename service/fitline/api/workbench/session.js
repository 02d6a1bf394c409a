// The sign-in form. The key is sent once, and kept nowhere.

import { activity } from "./activity.js";
import { Problem, call, send, session } from "./api.js";
import { byId } from "./dom.js";
import { dropAllScratch } from "./fitting.js";

const REFUSALS = new Map([
  ["invalid_key", "This service has no such key."],
  ["predict_only_key", "That key may only predict. The workbench needs a full key."],
]);
const signingIn = activity(byId("sign-in-status"));
const signingOut = activity(byId("start-status"));
const waiting = [];

function show(isAsking) {
  byId("sign-in").hidden = !isAsking;
  document.body.classList.toggle("signed-out", isAsking);
  byId("sign-out").hidden = isAsking || !session.token;
  if (isAsking) byId("key").focus();
}

// With a header of its own, a refusal is not answered by asking for the key.
const asSignedIn = () => ({ headers: { Authorization: `Session ${session.token}` } });

async function signIn() {
  // A header holds bytes, not letters.
  const key = String.fromCharCode(...new TextEncoder().encode(byId("key").value.trim()));
  const headers = { Authorization: `Bearer ${key}` };
  const { token } = await call("POST", "session", { headers }).catch((error) => {
    throw REFUSALS.has(error.code) ? new Problem({ detail: REFUSALS.get(error.code) }) : error;
  });
  try {
    session.token = token;
    await send("GET", "models?limit=1", asSignedIn());
  } catch (error) {
    if (error instanceof Problem && error.status !== 401) throw error;
    throw new Problem({ detail: "The key is right, but signing in needs cookies. Allow them." });
  }
  byId("key").value = "";
  show(false);
  for (const resume of waiting.splice(0)) resume();
}

async function signOut() {
  await dropAllScratch();
  await send("DELETE", "session", asSignedIn()).catch((error) => {
    if (error.status !== 401) throw error;
  });
  session.token = null;
  location.replace(".");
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
  byId("sign-out").addEventListener("click", () => signingOut.run("Signing out", signOut));
}
