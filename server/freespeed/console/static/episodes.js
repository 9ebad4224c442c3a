// The outcome buttons, the trial's next step and the table of rates.

import { element, make, times, write } from "./page.js";

let drawn = "";

/** `episodes` is the console's; it is absent while unknown. */
export function drawEpisodes(episodes, status) {
  const { table = [], notes = "", last, trial } = episodes ?? {};
  write("last", last?.text ?? (episodes ? "No episode is logged yet." : ""));
  for (const button of element("correct").children) {
    button.disabled = !last;
    button.setAttribute("aria-pressed", button.value === last?.outcome);
  }
  const offered = Boolean(trial && !trial.blocked && trial.rate !== status.resume_rate);
  Object.assign(element("take-step"), { disabled: !offered, value: offered ? trial.rate : "" });
  write("take-step", offered ? `Set ${times(trial.rate)}` : "Set the next rate");
  element("start-trial").disabled = !episodes || Boolean(trial);
  write("step", trial?.text ?? "A trial compares a few rates with 1×, and says which to run at.");
  write("notes", notes);
  if (drawn === (drawn = JSON.stringify(table))) return;
  const rows = table.map((cells, index) => {
    const row = make("tr");
    row.append(...cells.map((text) => make(index ? "td" : "th", text)));
    return row;
  });
  element("table").replaceChildren(...rows);
}
