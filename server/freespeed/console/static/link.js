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

/** Follows the console's view, and sends changes one at a time, in order. A pause does not wait its turn. */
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
    if (this.#queue.length) this.#onError("Your last change was not sent: the pause came first.");
    this.#queue = [];
    this.pending = null;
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

  /** Set the rate or, with `resume`, end a pause at no more than that rate. */
  async change(rate, resume = false) {
    const what = resume ? "Resume" : "The rate";
    if (this.pauseOwed || this.#pausesInFlight) {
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
      await call("rate", next.body).catch((error) => {
        this.#onError(`${next.what} is not confirmed: ${error.message}.`);
      });
    }
    this.#sending = false;
    this.#sentAt = seconds();
  }
}
