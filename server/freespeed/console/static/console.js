// The page: draws what the link knows, and turns the operator's gestures into changes.

import { CHART_SECONDS, drawChart } from "./chart.js";
import { drawEpisodes } from "./episodes.js";
import { guardTaps, keepInSight, keyName, slideByMouse } from "./gestures.js";
import { Link } from "./link.js";
import { element, make, seconds, times, write } from "./page.js";
import { drawSignIn } from "./sign-in.js";

const STOPS = [0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4];
const PRESETS = [0.25, 0.5, 1, 1.5, 2, 3, 4];
const LABELS = [0.2, 0.5, 1, 2];
const STALE_SECONDS = 1.5;
const NOTICE_SECONDS = 8;
// A pause that takes longer is said to be late.
const PAUSE_SECONDS = 0.5;
// A second outcome within this time is a bounce, and would end the episode that has just begun.
const BOUNCE_SECONDS = 1;
const WARNING = element("notice").textContent;

const input = element("slider");
const endDrag = slideByMouse(element("track"), input, (index) => choose(stops[index]));
const link = new Link(takeView, notify);

let samples = [];
let stops = [];
let notice = { text: "", time: 0 };
let endedAt = -Infinity;

function notify(text) {
  notice = { text, time: seconds() };
}

/** The sidecar's status, unless it is too old to show. */
function current() {
  const { view, askedAt, locked } = link;
  return !locked && view?.status && view.age + seconds() - askedAt < STALE_SECONDS ? view.status : null;
}

/** Why this page can change nothing, and not even pause; empty if it can. */
function barred() {
  if (link.locked) return "Sign in to pause";
  if (link.view?.denied) return "Cannot pause: refused";
  return link.view?.read_only ? "View only: cannot pause" : "";
}

function takeView() {
  const status = current();
  if (status) {
    // A drag must not go on to mean something else.
    if (!status.commanded_rate !== !samples.at(-1)?.commanded_rate) endDrag();
    samples.push({ ...status, time: seconds() });
    if (status.max_rate !== stops.at(-1)) buildDial(status.max_rate);
  }
  draw();
}

/** The rate that the controls stand for: during a pause, the one to resume at. */
const chosen = (status) => link.pending ?? status.resume_rate;

/** Run `action` on the status, or say why the operator's gesture does nothing. */
function steer(action) {
  const status = current();
  if (barred()) notify("Nothing was sent: this page cannot change the rate.");
  else if (!status) notify("Nothing was sent: the connection is lost.");
  else action(status);
  draw();
}

function choose(rate) {
  steer((status) => {
    if (rate > status.max_rate) notify(`Nothing was sent: the highest rate is ${times(status.max_rate)}.`);
    else link.change(rate);
  });
}

function nudge(direction) {
  steer((status) => {
    const rate = chosen(status);
    const next = direction > 0 ? stops.find((stop) => stop > rate) : stops.findLast((stop) => stop < rate);
    if (next) link.change(next);
  });
}

function resume() {
  steer((status) => {
    if (status.commanded_rate) notify("Resume was not sent: the page did not show a pause.");
    else link.change(chosen(status), true);
  });
}

function pause() {
  endDrag();
  if (barred()) notify("This page cannot pause. Use the robot's own stop.");
  else link.pause();
  draw();
}

/** End the episode that the page shows. */
function endEpisode(outcome) {
  steer(async ({ episode }) => {
    if (seconds() - endedAt < BOUNCE_SECONDS) return notify("That second outcome was not sent.");
    endedAt = seconds();
    const answer = await link.send("The outcome", "reset", { outcome, number: episode });
    if (answer) notify(answer.text);
  });
}

function correct(outcome) {
  steer(() => link.send("The correction", "correct", { outcome, number: link.view.episodes.last.number }));
}

function buildDial(highest) {
  const upTo = (rates) => [...rates.filter((rate) => rate < highest), highest];
  stops = upTo(STOPS);
  input.max = stops.length - 1;
  element("scale").replaceChildren(
    ...upTo(LABELS).map((rate) => {
      const label = make("span", times(rate));
      label.style.left = `${(100 * stops.indexOf(rate)) / Math.max(1, input.max)}%`;
      return label;
    }),
  );
  element("presets").replaceChildren(
    ...upTo(PRESETS).map((value) => Object.assign(make("button", times(value)), { value, onclick: () => choose(value) })),
  );
}

function describeSilence() {
  const { view, askedAt, locked } = link;
  if (locked) return ["locked", "Sign in", "Until then this page cannot pause, and the robot may be moving."];
  const silent = seconds() - askedAt >= STALE_SECONDS;
  if (!view && !silent) return ["connecting", "Connecting", ""];
  const sidecar = view?.denied ? "The sidecar refuses this console, so it cannot pause." : "The sidecar does not answer.";
  return ["lost", "Connection lost", `${silent ? "The console does not answer." : sidecar} The robot may still be moving.`];
}

function draw() {
  const now = seconds();
  samples = samples.filter((sample) => now - sample.time <= CHART_SECONDS);
  const status = current();
  const [state, title, explanation] = status ? link.view.banner : describeSilence();
  document.body.dataset.state = state;
  document.title = `${title} · FreeSpeed`;
  write("state", title);
  write("explanation", explanation);
  write("sidecar", link.view ? `Sidecar ${link.view.sidecar}` : "");
  drawNotice(status, now);
  drawSignIn(link.locked);
  drawControls(status);
  drawEpisodes(status && link.view.episodes, status);
  drawFacts(status);
  drawCharts(now);
}

function drawNotice(status, now) {
  const late = link.pauseOwed !== null && now - link.pauseOwed > PAUSE_SECONDS;
  const owed = late || (!status && link.view?.pause_owed);
  const fresh = now - notice.time < NOTICE_SECONDS ? notice.text : "";
  const text = owed ? `${fresh} Your pause has not arrived yet. It is being sent again.`.trim() : fresh;
  write("notice", text || WARNING);
  element("notice").classList.toggle("news", Boolean(text));
}

function drawControls(status) {
  const paused = status?.commanded_rate === 0;
  const why = barred();
  element("dial").disabled = element("episodes").disabled = !status || Boolean(why);
  element("pause").disabled = Boolean(why);
  element("resume").disabled = !paused || Boolean(why);
  write("pause", why || "Pause");
  write("resume", paused ? `Resume at ${times(chosen(status))}` : "Resume");
  write("commanded", status ? times(status.commanded_rate) : "–");
  write("realized", status ? `${status.realized_rate.toFixed(2)}×` : "–");
  write("rate-note", status ? rateNote(status) : "");
  if (!status) return endDrag();

  const rate = chosen(status);
  const distances = stops.map((stop) => Math.abs(stop - rate));
  input.value = distances.indexOf(Math.min(...distances));
  input.setAttribute("aria-valuetext", times(rate));
  for (const preset of element("presets").children) {
    preset.setAttribute("aria-pressed", Number(preset.value) === status.resume_rate);
  }
}

function rateNote(status) {
  if (barred()) return "This console can only look.";
  if (chosen(status) !== status.resume_rate) return `Asking for ${times(chosen(status))}…`;
  if (!status.commanded_rate) return `Still paused. Resumes at ${times(status.resume_rate)}.`;
  return status.binding_limit ? `A limit allows ${times(status.allowed_rate)}.` : "";
}

function drawFacts(status) {
  const known = status ? link.view.facts : { problem: link.view?.error && [link.view.error, false] };
  for (const cell of document.querySelectorAll("dd")) {
    const [text, good = null] = known[cell.id] ?? ["Unknown"];
    write(cell.id, text);
    if (good === null) delete cell.dataset.good;
    else cell.dataset.good = good;
  }
}

function drawCharts(now) {
  const highest = Math.max(...samples.flatMap((s) => [s.commanded_rate, s.realized_rate - 0.05]));
  const step = Math.max(0.5, Math.ceil(highest / 2) / 2);
  drawChart(element("rate-chart"), samples, now, {
    ticks: [0, 1, 2, 3, 4].map((count) => count * step),
    unit: "×",
    lines: [
      { field: "realized_rate", colour: "blue" },
      { field: "allowed_rate", colour: "violet", dashed: true },
      { field: "commanded_rate", colour: "ink", dashed: true },
    ],
  });
  drawChart(element("inconsistency-chart"), samples, now, {
    ticks: [0, 1, 2],
    lines: [{ field: "inconsistency", colour: "violet" }],
  });
}

const faster = () => nudge(1);
const slower = () => nudge(-1);
const ignore = () => {};
const KEYS = {
  space: pause,
  escape: pause,
  r: resume,
  s: () => endEpisode("success"),
  f: () => endEpisode("failure"),
  d: () => endEpisode("discard"),
  1: () => choose(1),
  arrowright: faster,
  arrowup: faster,
  arrowleft: slower,
  arrowdown: slower,
};
// On the slider, these would leap to another rate.
const LEAPS = ["home", "end", "pageup", "pagedown"];

function onKey(event) {
  const key = keyName(event);
  if (event.target.closest?.("#sign-in") && key !== "escape") return;
  if ((event.ctrlKey || event.metaKey || event.altKey) && KEYS[key] !== pause) return;
  const unwanted = (event.target === input && LEAPS.includes(key)) || (key === "enter" && event.repeat);
  const action = unwanted ? ignore : KEYS[key];
  if (!action) return;
  event.preventDefault(); // Else Space would also press a focused Resume button.
  // Of keys that are held down, only the one for slower repeats.
  if (event.type === "keydown" && (!event.repeat || action === slower)) action();
}

addEventListener("keydown", onKey);
addEventListener("keyup", onKey);
// Pause acts on the press: a finger that slips off the button makes no click.
element("pause").addEventListener("pointerdown", pause);
element("pause").addEventListener("click", (event) => event.detail || pause());
element("resume").onclick = resume;
element("slower").onclick = slower;
element("faster").onclick = faster;
element("take-step").onclick = ({ target }) => choose(Number(target.value));
element("start-trial").onclick = () => steer(() => link.send("The trial", "trial", {}));
for (const button of element("outcomes").children) button.onclick = () => endEpisode(button.value);
for (const button of element("correct").children) button.onclick = () => correct(button.value);

guardTaps(document.body);
keepInSight(document.querySelector("footer"));
link.follow();
setInterval(() => current() || draw(), 200);
