// The sidecar's status, in an operator's words.

const HOLDS = {
  awaiting_first_chunk: "Waiting for the policy's first chunk.",
  starved: "Waiting for the policy's next chunk.",
  awaiting_state: "Waiting for the driver to say where the robot is.",
  awaiting_observation: "Waiting for the driver to send an observation for the policy.",
  chunk_refused: "The policy's last chunk was refused. The cause is under Problem.",
  following: "Following: the arm is far behind its targets, so they wait for it.",
};

// Each takes the samples in which it was the cause.
const CAUSES = {
  turn: () => "easing off for a turn",
  gripper: () => "easing off while the gripper opens or closes",
  approach: () => "easing off on the way to a grasp",
  contact: () => "easing off, because something holds the arm back",
  lead: () => "easing off, so that no command passes the policy's own targets",
  top_speed: () => "at the arm's top speed",
  step_limit: () => "at the limit on the size of a step",
  change_limit: () => "at the limit on how fast the speed may change",
  queue_ending: () => "easing off at the end of a chunk, until the next one is here",
  ramp: () => "changing to the new rate",
  following: () => "following the arm, which is far behind its targets",
  policy_latency(samples) {
    const { policy_latency: reply } = samples.at(-1);
    if (reply) return `waiting for the policy, whose replies take ${milliseconds(reply)}`;
    const wait = Math.max(...samples.map((sample) => sample.policy_wait));
    return `waiting for the policy, up to ${milliseconds(wait)} for a chunk`;
  },
  slow_driver(samples) {
    const { driver_measured_hz: taken, driver_hz: hz } = samples.at(-1);
    return `the driver takes only ${Number(taken.toFixed(1))} of ${hz} commands a second`;
  },
};

const RESPONSES = {
  unchecked: ["Not checked yet: the robot has not been measured in motion"],
  agrees: ["The robot follows its commands as expected", true],
  disagrees: [
    "The robot does not follow its commands as expected. Its lag is not made up for, " +
      "so at speed it may cut corners. Check the measured state, and any lag in the profile",
    false,
  ],
};

// Ticks differ faster than anyone reads, so the words sum up this many seconds,
const SUMMARY_SECONDS = 4;
// and stay for this many.
const READING_SECONDS = 4;
const HOLD_SECONDS = 0.5;
// The realized rate looks back this far.
const METER_SECONDS = 1;
// The banner has one height. The list of limits has each name in full.
const NAME_LENGTH = 16;

export const times = (rate) => `${Number(rate.toFixed(rate < 0.1 ? 3 : 2))}×`;
const milliseconds = (seconds) => `${Math.round(seconds * 1000)} ms`;
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}`;

function ago(seconds) {
  const [size, unit] = seconds < 90 ? [1, "s"] : seconds < 5400 ? [60, "min"] : [3600, "h"];
  return `${Math.round(seconds / size)} ${unit} ago`;
}

/** What the limit that binds does; empty if none binds. Its figure may change too fast for words. */
function binding(status) {
  const limit = status.limits.find((each) => each.name === status.binding_limit);
  if (!limit) return "";
  const letters = [...limit.name];
  const name = letters.length > NAME_LENGTH ? `${letters.slice(0, NAME_LENGTH - 1).join("")}…` : limit.name;
  const states = { awaited: "is required, and not set", lapsed: "has lapsed" };
  return `the limit “${name}” ${states[limit.state] ?? (limit.rate ? "holds it back" : "is 0")}`;
}

/** Keeps an explanation for long enough to read. A new state or a new rate shows at once. */
export class Banner {
  #topic = "";
  #explanation = "";
  #since = 0;

  /** Its [state, title, explanation], from samples of which the last is current. */
  describe(samples) {
    const now = samples.at(-1);
    const [state, title, explanation] = describe(samples);
    const topic = [title, now.resume_rate, binding(now), now.pause_cause].join("\n");
    const read = now.time - this.#since >= READING_SECONDS;
    if (topic !== this.#topic || (read && explanation !== this.#explanation)) {
      [this.#topic, this.#explanation, this.#since] = [topic, explanation, now.time];
    }
    return [state, title, this.#explanation];
  }
}

function describe(samples) {
  const now = samples.at(-1);
  const since = (seconds) => samples.filter((sample) => now.time - sample.time <= seconds);
  if (!now.commanded_rate) {
    if (now.state === "moving") return ["paused", "Stopping", "The robot is coming to rest."];
    if (now.hold_reason === "shutdown") return ["paused", "Stopped", "The sidecar is shutting down."];
    const why = now.pause_cause ? " The cause is under Problem." : "";
    return ["paused", "Paused", `The robot holds still until someone resumes.${why}`];
  }
  if (!now.allowed_rate) {
    const title = now.state === "moving" ? "Stopping" : "Held by a limit";
    return ["holding", title, `${sentence(binding(now))}. The robot moves again once that changes.`];
  }
  if (!now.driver_connected) {
    return ["holding", "No driver", "No robot is connected. One that connects may move at once."];
  }
  if (now.limited_by === "blocked") {
    const why = "The arm has stopped following its targets, and may be pressing on something.";
    return ["blocked", "Blocked", `${why} It moves again as soon as it is free.`];
  }
  // A stop for each chunk is a way of moving, and must not make the banner blink.
  const patience = now.limited_by === "policy_latency" ? SUMMARY_SECONDS : HOLD_SECONDS;
  if (!since(patience).some((sample) => sample.state === "moving")) {
    const waiting = ["awaiting_first_chunk", "starved"].includes(now.hold_reason);
    const why = waiting && !now.policy_connected ? "No policy is connected." : HOLDS[now.hold_reason];
    return ["holding", "Holding", `${why ?? ""} The robot may move again at any moment.`];
  }
  const differs = (s) => s.commanded_rate !== now.commanded_rate || s.binding_limit !== now.binding_limit;
  const changedAt = samples.findLast(differs)?.time ?? -Infinity;
  const recent = since(SUMMARY_SECONDS).filter((sample) => sample.time > changedAt + METER_SECONDS);
  return ["moving", "Moving", pace(now, recent)];
}

function pace(now, recent) {
  const limit = binding(now);
  if (!recent.length) return limit ? `Slower than asked: ${limit}.` : `Changing to ${times(now.commanded_rate)}.`;
  const sum = (field) => recent.reduce((total, sample) => total + sample[field], 0);
  const share = sum("realized_rate") / sum("allowed_rate");
  if (share <= 0.9) {
    const having = (cause) => recent.filter((sample) => sample.limited_by === cause);
    const main = Object.keys(CAUSES).reduce((a, b) => (having(b).length > having(a).length ? b : a));
    if (having(main).length > having("limit").length) return `Slower than asked: ${CAUSES[main](having(main))}.`;
  }
  if (limit) return `Slower than asked: ${limit}.`;
  if (share > 0.9) return share > 1.1 ? "Faster than the commanded rate." : "At the commanded rate.";
  if (recent.some((sample) => sample.state !== "moving")) {
    return "Slower than asked: stopping between chunks.";
  }
  return "Slower than asked: the rule holds this motion back.";
}

function describeLimit(limit, status) {
  const lease = limit.lease ? `, ${limit.lease_left.toFixed(1)} of ${limit.lease} s left, then ${times(limit.fallback)}` : "";
  const state = { awaited: ", required and not set", lapsed: `, its lease of ${limit.lease} s has lapsed` };
  const binds = limit.name === status.binding_limit ? " (binds)" : "";
  return `“${limit.name}” ${times(limit.rate)}${state[limit.state] ?? lease}${binds}`;
}

function describeFigure({ group, name, values, learnt }) {
  const speeds = () => `${values.map((value) => value || "unknown").join(", ")} a second`;
  const amount = name === "top_speed" ? speeds() : values.map(milliseconds).join(", ");
  return `“${group}” ${name.replace("_", " ")} ${amount} (${learnt ? "learnt" : "stated"})`;
}

function describeProblems(status, last) {
  const lines = [
    status.pause_cause && `Paused because ${status.pause_cause}`,
    status.storage_problem && `A restart may forget the last change: ${status.storage_problem}`,
    status.problem && `${ago(status.problem_age)}: ${status.problem}`,
  ].filter(Boolean);
  if (lines.length) return [lines.join("\n"), false];
  return [last ? `None now. The last was ${ago(last.age)}: ${last.text}` : "None"];
}

/** For each fact, its text and, where that applies, whether it is good news. */
export function facts(status, lastProblem) {
  const latency = status.policy_latency ? `, ${milliseconds(status.policy_latency)} a reply` : "";
  const link = (connected, detail) => [connected ? `Connected${detail}` : "Not connected", connected];
  const limits = [...status.limits].sort((a, b) => a.rate - b.rate);
  return {
    limits: [limits.map((limit) => describeLimit(limit, status)).join("\n") || "None"],
    policy: link(status.policy_connected, latency),
    driver: link(status.driver_connected, `, ${status.driver_hz} Hz`),
    episode: [`${status.episode}, at source step ${Math.floor(status.source_position)}`],
    profile: [`${status.profile}, with the rule ${status.rule}`],
    response: RESPONSES[status.response] ?? ["None is stated, and none has been learnt"],
    figures: [status.figures.map(describeFigure).join("\n") || "None yet"],
    problem: describeProblems(status, lastProblem),
  };
}
