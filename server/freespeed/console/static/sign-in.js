// The form for the console's token.

import { call } from "./link.js";
import { element, write } from "./page.js";

let wrongTries = 0;

/** Show the form while the page is `locked`, and a way out while it holds a token. */
export function drawSignIn(locked) {
  const appears = locked && element("sign-in").hidden;
  element("sign-in").hidden = !locked;
  element("sign-out").hidden = !sessionStorage.getItem("token");
  if (!appears) return;
  write("sign-in-error", sessionStorage.getItem("token") ? "The console no longer takes your token." : "");
  element("token").focus();
}

/** What is wrong with `token`; empty if nothing is. */
async function fault(token) {
  if (!token) return "Type the token first.";
  if (/[^!-~]/.test(token)) return "A token has only ASCII characters, and no spaces. Check the keyboard's layout.";
  try {
    await call("view", undefined, token);
    return "";
  } catch (error) {
    return error.status === 401 ? `That token is wrong (try ${++wrongTries}).` : `Not signed in: ${error.message}.`;
  }
}

element("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = element("token").value.trim();
  write("sign-in-error", "");
  const why = await fault(token);
  write("sign-in-error", why);
  if (why) return element("token").select();
  sessionStorage.setItem("token", token);
  element("sign-in").reset();
  element("token").blur();
});
element("sign-out").addEventListener("click", () => sessionStorage.removeItem("token"));
