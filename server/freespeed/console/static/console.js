// The page: draws what the link knows, and turns the operator's gestures into changes.

import { CHART_SECONDS, drawChart } from "./chart.js";
import { Link, seconds } from "./link.js";
import { describe, facts, times } from "./words.js";

const STOPS = [0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4];
const PRESETS = [0.25, 0.5, 1, 1.5, 2, 3, 4];
const LABELS = [0.2, 0.5, 1, 2];
const STALE_SECONDS = 1.5;
const NOTICE_MS = 6000;

const element = (id) => document.getElementById(id);
const slider = element("slider");
const link = new Link(takeView, notify);

let samples = [];
let stops = [];
/** The rate that Resume will ask for, if one was chosen during this pause. */
let resumeAt = null;
/** A drag ends with a pause or a resume: it must not go on to mean something else. */
let drag = null;
let noticeTimer;

function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

function notify(text) {
  write("notice", text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(write, NOTICE_MS, "notice", "");
}

/** The sidecar's status, unless it is too old to show. */
function current() {
  const { view, askedAt, locked } = link;
  return !locked && view?.status && view.age + seconds() - askedAt < STALE_SECONDS ? view.status : null;
}

function takeView() {
  const status = current();
  if (status) {
    samples.push({ ...status, time: seconds() });
    if (status.commanded_rate) resumeAt = null;
    if (status.max_rate !== stops.at(-1)) buildDial(status.max_rate);
  }
  draw();
}

/** The rate that the slider stands for. */
function chosen(status) {
  return status.commanded_rate ? (link.pending ?? status.commanded_rate) : (resumeAt ?? status.resume_rate);
}

function choose(rate) {
  const status = current();
  if (!status || !rate || rate > status.max_rate) return;
  if (status.commanded_rate) link.setRate(rate);
  else resumeAt = rate;
  draw();
}

function nudge(direction) {
  const status = current();
  if (!status) return;
  const rate = chosen(status);
  choose(direction > 0 ? stops.find((stop) => stop > rate) : stops.findLast((stop) => stop < rate));
}

function resume() {
  const status = current();
  if (status && !status.commanded_rate) link.setRate(chosen(status), true);
}

function buildDial(highest) {
  const upTo = (rates) => [...rates.filter((rate) => rate < highest), highest];
  const make = (tag, rate) => Object.assign(document.createElement(tag), { textContent: times(rate) });
  stops = upTo(STOPS);
  resumeAt = null;
  slider.max = stops.length - 1;
  element("scale").replaceChildren(
    ...upTo(LABELS).map((rate) => {
      const label = make("span", rate);
      label.style.left = `${(100 * stops.indexOf(rate)) / Math.max(1, slider.max)}%`;
      return label;
    }),
  );
  element("presets").replaceChildren(
    ...upTo(PRESETS).map((rate) => Object.assign(make("button", rate), { value: rate, onclick: () => choose(rate) })),
  );
}

function describeSilence() {
  const { view, askedAt, locked } = link;
  if (locked) return ["locked", "Sign in", locked];
  const silent = seconds() - askedAt >= STALE_SECONDS;
  if (!view && !silent) return ["connecting", "Connecting", ""];
  const owed = link.pauseOwed || view?.pause_owed ? " Your pause has not arrived yet." : "";
  const sidecar = view?.denied ? "The sidecar refuses this console." : "The sidecar does not answer.";
  const who = silent ? "The console does not answer." : sidecar;
  return ["lost", "Connection lost", `${who} The robot may still be moving.${owed}`];
}

function draw() {
  const now = seconds();
  samples = samples.filter((sample) => now - sample.time <= CHART_SECONDS);
  const status = current();
  const [state, title, explanation] = status ? describe(samples) : describeSilence();
  document.body.dataset.state = state;
  document.title = `${title} · FreeSpeed`;
  write("state", title);
  write("explanation", explanation);
  write("sidecar", link.view ? `Sidecar ${link.view.sidecar}` : "");
  element("sign-in").hidden = !link.locked;
  drawDial(status);
  drawFacts(status);
  drawCharts(now);
}

function drawDial(status) {
  const paused = status?.commanded_rate === 0;
  element("dial").disabled = !status;
  element("resume").disabled = !paused;
  write("resume", paused ? `Resume at ${times(chosen(status))}` : "Resume");
  write("commanded", status ? times(status.commanded_rate) : "–");
  write("realized", status ? `${status.realized_rate.toFixed(2)}×` : "–");
  if (drag && (!status || drag.paused !== paused)) drag.over = true;
  if (!status) return write("slider-note", "");

  const rate = chosen(status);
  const asking = rate === status.commanded_rate ? "" : `Asking for ${times(rate)}…`;
  write("slider-note", paused ? "Choose the rate to resume at." : asking);
  const distances = stops.map((stop) => Math.abs(stop - rate));
  if (!drag || drag.over) slider.value = distances.indexOf(Math.min(...distances));
  slider.setAttribute("aria-valuetext", times(rate));
  for (const preset of element("presets").children) {
    preset.setAttribute("aria-pressed", Number(preset.value) === (paused ? rate : status.commanded_rate));
  }
}

function drawFacts(status) {
  const known = status ? facts(status) : { problem: link.view?.error && [link.view.error, false] };
  for (const cell of document.querySelectorAll("dd")) {
    const [text, good] = known[cell.id] ?? ["Unknown"];
    write(cell.id, text);
    if (good === undefined) delete cell.dataset.good;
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
      { field: "commanded_rate", colour: "ink", dashed: true },
    ],
  });
  drawChart(element("inconsistency-chart"), samples, now, {
    ticks: [0, 1, 2],
    lines: [{ field: "inconsistency", colour: "violet" }],
  });
}

const pause = () => link.pause();
const faster = () => nudge(1);
const slower = () => nudge(-1);
const ignore = () => {};
const KEYS = {
  " ": pause,
  escape: pause,
  r: resume,
  1: () => choose(1),
  arrowright: faster,
  arrowup: faster,
  arrowleft: slower,
  arrowdown: slower,
};
// On the slider, these would leap to another rate.
const LEAPS = ["home", "end", "pageup", "pagedown"];

function onKey(event) {
  const key = event.key?.toLowerCase();
  if (link.locked || event.ctrlKey || event.metaKey || event.altKey) return;
  const unwanted = (event.target === slider && LEAPS.includes(key)) || (key === "enter" && event.repeat);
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
element("resume").addEventListener("click", resume);
slider.addEventListener("pointerdown", () => (drag = { paused: !current()?.commanded_rate }));
for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (drag = null));
slider.addEventListener("input", () => (drag?.over ? draw() : choose(stops[slider.value])));
element("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", element("token").value.trim());
  event.target.reset();
});

link.follow();
setInterval(() => current() || draw(), 200);
