// The slider's gestures. A native slider leaps to wherever a finger lands, even to scroll, so the
// input gets no pointer: it only shows the rate, and serves assistive technology.

const THUMB_PX = 48;
const SLOP_PX = 12;

/**
 * A mouse sets the slider directly. A finger must take the handle and move it sideways; it slows
 * the robot as it goes, and speeds it up only when it lets go.
 */
export class Slider {
  #input;
  #choose;
  #drag = null;

  /** `choose(index)` is called with a place on the slider, and `hint()` for a tap beside it. */
  constructor(area, input, choose, hint) {
    this.#input = input;
    this.#choose = choose;
    area.addEventListener("pointerdown", (event) => this.#press(event, area));
    area.addEventListener("pointermove", (event) => this.#move(event));
    area.addEventListener("pointerup", (event) => this.#release(event, hint));
    for (const type of ["pointercancel", "blur"]) addEventListener(type, () => this.cancel());
    input.addEventListener("input", () => choose(Number(input.value)));
  }

  /** The place that a finger holds and has not yet let go of; else null. */
  get offered() {
    return this.#drag?.offered ?? null;
  }

  /** End a drag, with no further effect. */
  cancel() {
    this.#drag = null;
  }

  show(index) {
    this.#input.value = this.offered ?? index;
  }

  #place(x) {
    const { left, width } = this.#input.getBoundingClientRect();
    return ((x - left - THUMB_PX / 2) / (width - THUMB_PX)) * this.#input.max;
  }

  #press(event, area) {
    if (!event.isPrimary || event.button || this.#input.matches(":disabled")) return this.cancel();
    const { clientX: x, clientY: y, pointerId: id } = event;
    const index = Number(this.#input.value);
    const mouse = event.pointerType === "mouse";
    const reach = this.#place(x + THUMB_PX * 0.6) - this.#place(x);
    const grip = this.#place(x) - index;
    const onHandle = Math.abs(grip) <= reach;
    this.#drag = { id, x, y, mouse, onHandle, grip: onHandle ? grip : 0, sent: index, taken: mouse };
    area.setPointerCapture(id);
    this.#move(event);
  }

  #move(event) {
    const drag = this.#drag;
    if (drag?.id !== event.pointerId) return;
    const across = Math.abs(event.clientX - drag.x);
    const down = Math.abs(event.clientY - drag.y);
    if (!drag.taken) {
      if (Math.max(across, down) < SLOP_PX) return;
      if (!drag.onHandle || across < 2 * down) return this.cancel();
      drag.taken = true;
    }
    if (!drag.mouse && down > 2 * THUMB_PX) return this.cancel(); // It was a scroll after all.
    const place = Math.round(this.#place(event.clientX) - drag.grip);
    const index = Math.min(Math.max(place, 0), this.#input.max);
    drag.offered = index > drag.sent && !drag.mouse ? index : null;
    if (drag.offered === null && index !== drag.sent) this.#choose((drag.sent = index));
    this.#input.value = index;
  }

  #release(event, hint) {
    const drag = this.#drag;
    if (drag?.id !== event.pointerId) return;
    this.cancel();
    if (!drag.taken) hint();
    else if (drag.offered != null) this.#choose(drag.offered);
  }
}
