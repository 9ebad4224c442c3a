// The page's calls to the console.

import { seconds } from "./page.js";

const POLL_MS = 100;
// Longer than the console honours a stamp: a change that we give up on cannot land after the next.
const TIMEOUT_MS = 3500;

export async function call(path, body, token = sessionStorage.getItem("token")) {
  let response, content;
  try {
    response = await fetch(`api/${path}`, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    content = await response.json();
  } catch {
    throw new Error("the console did not answer");
  }
  if (response.ok) return content;
  const cause = response.status === 502 ? "the sidecar did not answer" : content.error;
  throw Object.assign(new Error(cause), { status: response.status });
}

/** Follows the console's view, and sends changes one at a time, in order. A pause does not wait its turn. */
export class Link {
  /** The last view, and when it was asked for. */
  view = null;
  askedAt = seconds();
  /** Whether the console wants a token. */
  locked = false;
  /** When a pause was pressed that the sidecar has yet to confirm; else null. It outlasts a reload. */
  pauseOwed = sessionStorage.getItem("pause") ? 0 : null;
  /** The rate that was asked for and is not yet in the view. */
  pending = null;

  #queue = [];
  #sending = false;
  #pausesInFlight = 0;
  #sentAt = 0;
  #onView;
  #onError;

  constructor(onView, onError) {
    this.#onView = onView;
    this.#onError = onError;
  }

  async follow() {
    for (;;) {
      const askedAt = seconds();
      try {
        const view = await call("view");
        Object.assign(this, { view, askedAt, locked: false });
        if (!this.#sending && askedAt > this.#sentAt) this.pending = null;
        if (view.status?.commanded_rate === 0 && askedAt - view.age > this.pauseOwed) this.#owe(null);
        if (this.pauseOwed !== null && !this.#pausesInFlight && (view.status || view.denied)) this.#sendPause();
        this.#onView();
      } catch (error) {
        if (error.status === 401) this.locked = true;
      }
      await new Promise((wake) => setTimeout(wake, POLL_MS));
    }
  }

  /** Pause, and do so again until the sidecar confirms it, whatever restarts meanwhile. */
  pause() {
    if (this.#queue.length) this.#onError("Your last change was not sent: the pause came first.");
    this.#queue = [];
    this.pending = null;
    this.#owe(seconds());
    this.#sendPause();
  }

  /** Set the rate or, with `resume`, end a pause at no more than that rate. */
  async change(rate, resume = false) {
    const what = resume ? "Resume" : "The rate";
    if (this.pauseOwed !== null || this.#pausesInFlight) {
      return this.#onError(`${what} was not sent: the pause comes first.`);
    }
    // Of two rates that wait one behind the other, only the second counts.
    if (!resume && this.#queue.at(-1)?.body.resume === false) this.#queue.pop();
    this.#queue.push({ what, body: { rate, resume, stamp: this.view.stamp } });
    this.pending = rate;
    if (this.#sending) return;
    this.#sending = true;
    while (this.#queue.length) {
      const next = this.#queue.shift();
      await this.send(next.what, "rate", next.body);
    }
    this.#sending = false;
    this.#sentAt = seconds();
  }

  /** The console's answer; undefined if there is none, which the operator is then told. */
  send(what, path, body) {
    return call(path, body).catch((error) => this.#onError(`${what} is not confirmed: ${error.message}.`));
  }

  #owe(pressedAt) {
    this.pauseOwed = pressedAt;
    if (pressedAt === null) sessionStorage.removeItem("pause");
    else sessionStorage.setItem("pause", "owed");
  }

  async #sendPause() {
    const pressedAt = this.pauseOwed;
    this.#pausesInFlight += 1;
    const error = await call("pause", {}).then(() => null, (error) => error);
    this.#pausesInFlight -= 1;
    if (error?.status === 403) this.#onError("Your pause was refused. Use the robot's own stop.");
    if ((!error || error.status === 403) && this.pauseOwed === pressedAt) this.#owe(null);
  }
}
