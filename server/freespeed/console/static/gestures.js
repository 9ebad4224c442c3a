// What counts as the operator's will. A finger can only tap: no drag, scroll or pinch sets anything.

const THUMB_PX = 48;
const SLOP_PX = 10;

/** Let a click through to a button of `area` only if it was a plain tap on one that is in sight. */
export function guardTaps(area) {
  let [down, dragged] = [null, false];
  const listen = (target, type, listener) => target.addEventListener(type, listener, { capture: true });
  listen(window, "pointerdown", (event) => ([down, dragged] = [event, !event.isPrimary]));
  listen(window, "pointerup", ({ pointerType, screenX, screenY }) => {
    dragged ||= pointerType !== "mouse" && Math.hypot(screenX - down.screenX, screenY - down.screenY) > SLOP_PX;
  });
  listen(area, "click", (event) => {
    const button = event.target.closest("button");
    if (!button || !event.detail) return; // A key pressed it.
    // A browser moves a tap to the nearest button, even to one of which only an edge shows.
    const { x, y, width, height } = button.getBoundingClientRect();
    if (dragged || document.elementFromPoint(x + width / 2, y + height / 2) !== button) event.stopPropagation();
  });
}

/**
 * Let a mouse set the slider `input` in `track`, which gets no pointer itself: it would leap to a finger.
 * `choose` is called with each new place. Returns a function that ends a drag.
 */
export function slideByMouse(track, input, choose) {
  let [dragging, sent] = [false, null];
  const move = (event) => {
    if (!dragging || event.pointerType !== "mouse") return;
    const { left, width } = input.getBoundingClientRect();
    const share = (event.clientX - left - THUMB_PX / 2) / (width - THUMB_PX);
    const index = Math.round(Math.min(Math.max(share, 0), 1) * input.max);
    if (index !== sent) choose((sent = index));
  };
  const end = () => (dragging = false);
  track.addEventListener("pointerdown", (event) => {
    [dragging, sent] = [event.pointerType === "mouse" && !event.button && !input.matches(":disabled"), null];
    track.setPointerCapture(event.pointerId);
    move(event);
  });
  track.addEventListener("pointermove", move);
  for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, end);
  input.addEventListener("input", () => choose(Number(input.value)));
  return end;
}

/** Keep `bar` at the bottom of what a pinch has left in sight, at its usual size. */
export function keepInSight(bar) {
  const place = () => {
    const { scale, offsetLeft, offsetTop, height } = visualViewport;
    bar.style.transform = "";
    if (scale < 1.01) return;
    const down = offsetTop + height - bar.getBoundingClientRect().bottom;
    bar.style.transform = `translate(${offsetLeft}px, ${down}px) scale(${1 / scale})`;
  };
  for (const type of ["resize", "scroll"]) visualViewport.addEventListener(type, place);
}

/** A key's Latin letter or digit or, on a layout that has none there, the name of its place. */
export function keyName({ key = "", code = "" }) {
  if (/^([a-z\d]|Escape|Enter|Arrow.*|Home|End|Page.*)$/i.test(key)) return key.toLowerCase();
  return key === " " ? "space" : code.replace(/^(Key|Digit)/, "").toLowerCase();
}
