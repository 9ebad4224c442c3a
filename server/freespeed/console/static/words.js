// The sidecar's status, in an operator's words.

const HOLDS = {
  awaiting_first_chunk: "Waiting for the policy's first chunk.",
  starved: "Waiting for the policy's next chunk.",
  awaiting_state: "Waiting for the driver to say where the robot is.",
  awaiting_observation: "Waiting for the driver to send an observation for the policy.",
  chunk_refused: "The policy's last chunk was refused. The cause is under Problem.",
  following: "Following: the arm is far behind its targets, so they wait for it.",
};

const LIMITERS = {
  turn: "easing off for a turn",
  gripper: "easing off while the gripper opens or closes",
  step_limit: "at the limit on the size of a step",
  change_limit: "at the limit on how fast the speed may change",
  queue_ending: "easing off at the end of a chunk, until the next one is here",
  policy_latency: "waiting for the policy, whose replies take too long",
  ramp: "changing to the new rate",
  following: "following the arm, which is far behind its targets",
};

// Ticks differ faster than anyone reads, so the words sum up this many seconds.
const SUMMARY_SECONDS = 2;
const HOLD_SECONDS = 0.5;
// The realized rate looks back this far.
const METER_SECONDS = 1;

export const times = (rate) => `${Number(rate.toFixed(2))}×`;

/** The banner's [state, title, explanation], from samples of which the last is current. */
export function describe(samples) {
  const now = samples.at(-1);
  const since = (seconds) => samples.filter((sample) => now.time - sample.time <= seconds);
  if (!now.commanded_rate) {
    if (now.state === "moving") return ["paused", "Stopping", "The robot is coming to rest."];
    if (now.hold_reason === "shutdown") return ["paused", "Stopped", "The sidecar is shutting down."];
    return ["paused", "Paused", "The robot holds still until someone resumes."];
  }
  if (!now.driver_connected) {
    return ["holding", "No driver", "No robot is connected. One that connects may move at once."];
  }
  if (now.limited_by === "blocked") {
    const why = "The arm has stopped following its targets, and may be pressing on something.";
    return ["blocked", "Blocked", `${why} It moves again as soon as it is free.`];
  }
  if (!since(HOLD_SECONDS).some((sample) => sample.state === "moving")) {
    const waiting = ["awaiting_first_chunk", "starved"].includes(now.hold_reason);
    const why = waiting && !now.policy_connected ? "No policy is connected." : HOLDS[now.hold_reason];
    return ["holding", "Holding", `${why ?? ""} The robot may move again at any moment.`];
  }
  const changedAt = samples.findLast((s) => s.commanded_rate !== now.commanded_rate)?.time ?? -Infinity;
  const recent = since(SUMMARY_SECONDS).filter((sample) => sample.time > changedAt + METER_SECONDS);
  return ["moving", "Moving", pace(now.commanded_rate, recent)];
}

function pace(rate, recent) {
  if (!recent.length) return `Changing to ${times(rate)}.`;
  const mean = recent.reduce((sum, sample) => sum + sample.realized_rate, 0) / recent.length;
  if (mean > 1.1 * rate) return "Faster than the commanded rate.";
  if (mean > 0.9 * rate) return "At the commanded rate.";
  const count = (limiter) => recent.filter((sample) => sample.limited_by === limiter).length;
  const main = Object.keys(LIMITERS).reduce((a, b) => (count(b) > count(a) ? b : a));
  if (count(main)) return `Slower than asked: ${LIMITERS[main]}.`;
  if (recent.some((sample) => sample.state !== "moving")) {
    return "Slower than asked: stopping between chunks.";
  }
  return "Slower than asked: the rule holds this motion back.";
}

/** For each fact, its text and, where that applies, whether it is good news. */
export function facts(status) {
  const latency = status.policy_latency ? `, ${Math.round(status.policy_latency * 1000)} ms a reply` : "";
  const link = (connected, detail) => [connected ? `Connected${detail}` : "Not connected", connected];
  return {
    policy: link(status.policy_connected, latency),
    driver: link(status.driver_connected, `, ${status.driver_hz} Hz`),
    episode: [`${status.episode}, at source step ${Math.floor(status.source_position)}`],
    profile: [`${status.profile}, with the rule ${status.rule}`],
    problem: status.problem ? [status.problem, false] : ["None"],
  };
}
