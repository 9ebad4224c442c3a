// The page's calls to the console.

const POLL_MS = 100;
// Longer than the console honours a stamp: a change that we give up on cannot land after the next.
const TIMEOUT_MS = 3500;

export const seconds = () => performance.now() / 1000;

async function call(path, body) {
  const token = sessionStorage.getItem("token");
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

/** Follows the console's view, and sends changes one at a time. A pause does not wait its turn. */
export class Link {
  /** The last view, and when it was asked for. */
  view = null;
  askedAt = seconds();
  /** Why the console wants a token; empty if it does not. */
  locked = "";
  /** Whether a pause has yet to reach the console. It is sent again until it does. */
  pauseOwed = false;
  /** The rate that was asked for and is not yet in the view. */
  pending = null;

  #next = null;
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
      const token = sessionStorage.getItem("token");
      try {
        Object.assign(this, { view: await call("view"), askedAt, locked: "" });
        if (!this.#sending && askedAt > this.#sentAt) this.pending = null;
        if (this.pauseOwed && !this.#pausesInFlight) this.pause();
        this.#onView();
      } catch (error) {
        const why = token ? "That token is wrong." : "This console needs its token.";
        this.locked = error.status === 401 ? why : "";
      }
      await new Promise((wake) => setTimeout(wake, POLL_MS));
    }
  }

  async pause() {
    this.#next = this.pending = null;
    this.#pausesInFlight += 1;
    try {
      await call("pause", {});
      this.pauseOwed = false;
    } catch (error) {
      this.pauseOwed = !error.status;
      this.#onError(`The pause is not confirmed: ${error.message}.`);
    }
    this.#pausesInFlight -= 1;
  }

  async setRate(rate, resume = false) {
    if (this.pauseOwed || this.#pausesInFlight) return;
    this.#next = { rate, resume, stamp: this.view.stamp };
    this.pending = rate;
    if (this.#sending) return;
    this.#sending = true;
    while (this.#next) {
      const change = this.#next;
      this.#next = null;
      await call("rate", change).catch((error) => {
        this.#onError(`The rate is not confirmed: ${error.message}.`);
      });
    }
    this.#sending = false;
    this.#sentAt = seconds();
  }
}
