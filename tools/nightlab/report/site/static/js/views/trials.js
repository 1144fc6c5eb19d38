// Every trial, whatever became of it.

import { badge, choice, el, quiet, table } from "../dom.js";
import { count, number, stageName, text } from "../format.js";
import { newest } from "./paging.js";

const FIRST_ROWS = 5;
const MOST_SQUARES = 300;

function fold(events) {
  const trials = new Map();
  for (const { type, run, data } of events) {
    const trial = trials.get(data.trial) ?? { run, ending: "running" };
    trials.set(data.trial, Object.assign(trial, data));
    if (type === "trial.done") {
      trial.ending = data.status === "infra" || !data.killed ? text(data.status ?? "done") : "killed";
    }
  }
  return [...trials.values()];
}

function outcome({ scores, note, reason, verdict }) {
  const measured = Object.entries(scores ?? {}).map(([name, value]) => `${name} ${number(value)}`);
  const opinion = verdict && `opinion: ${text(verdict)}`;
  return [...measured, text(note || reason), opinion].filter(Boolean).join(" · ");
}

const row = (trial) => [
  el("code", {}, text(trial.trial)),
  [trial.exp, trial.arm].map(text).join(" "),
  `run ${text(trial.run)}, ${stageName(trial.purpose ?? "by hand")}`,
  badge(trial.ending),
  outcome(trial),
];

export function trials(study, choices) {
  const all = fold(study.ofType("trial.launch", "kill", "trial.done", "trial.verdict"));
  if (all.length === 0) return quiet(study.feed.start > 0 ? "No trial is among these events." : "No trial has run yet.");
  const having = (ending) => all.filter((trial) => ending === "all" || trial.ending === ending);
  const endings = [...new Set(["all", ...all.map(({ ending }) => ending)])];
  const chosen = endings.includes(choices.ending) ? choices.ending : "all";
  const [shown, more] = newest(having(chosen), "trials", choices, FIRST_ROWS);
  return [
    el("p", { class: "choices" }, endings.map((ending) =>
      choice("ending", ending, `${ending} ${count(having(ending).length)}`, ending === chosen))),
    el("p", { class: "squares", "aria-hidden": true }, all.slice(-MOST_SQUARES).map((trial) =>
      el("i", { "data-tone": trial.ending, title: `${text(trial.trial)}: ${trial.ending}` }))),
    table(["Trial", "Experiment", "Stage", "Status", "Result"], shown.map(row)),
    more,
  ];
}
