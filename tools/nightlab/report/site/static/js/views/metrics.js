// Two kinds of curve: each arm's scores in the lab's trials, and what `metric` events report.

import { choice, el, quiet } from "../dom.js";
import { stageName, text } from "../format.js";
import { MOST_SERIES, linePlot } from "../line-plot.js";

const FIRST_PLOTS = 6;
const CLOCKS = ["step", "epoch", "iteration", "iter"];

const numbers = (row) => Object.entries(row ?? {}).filter(([, value]) => Number.isFinite(value));

function add(groups, key, item) {
  if (!groups.has(key)) groups.set(key, []);
  groups.get(key).push(item);
}

/** One experiment's scores on one metric. The arms of a unit share a place on the axis. */
function scorePlot(title, scores) {
  const [places, stages, series] = [new Map(), [], new Map()];
  for (const { data: { purpose, unit, seed, arm }, value } of scores) {
    const key = `${purpose} ${unit} ${seed}`;
    if (!places.has(key)) places.set(key, places.size);
    const label = stageName(purpose);
    if (stages.at(-1)?.[1] !== label) stages.push([places.get(key) - 0.5, label]);
    add(series, arm, [places.get(key), value]);
  }
  const controlFirst = [...series].sort(([a], [b]) => (b === "control") - (a === "control"));
  const which = series.size > MOST_SERIES ? `, ${MOST_SERIES} of ${series.size} arms` : "";
  return { title, across: `by unit${which}`, stages, series: new Map(controlFirst.slice(0, MOST_SERIES)) };
}

function scorePlots(study) {
  const scored = study.ofType("trial.done").filter(({ data }) => data.scores && data.purpose !== "smoke");
  const groups = new Map();
  for (const { run, data } of scored) {
    if (run !== scored.at(-1).run) continue;
    for (const [metric, value] of numbers(data.scores)) add(groups, `${data.exp} · ${metric}`, { data, value });
  }
  return [...groups].sort(([a], [b]) => a.localeCompare(b)).map((group) => () => scorePlot(...group));
}

function reportedPlot(metric, events) {
  const clock = CLOCKS.find((name) => events.every(({ data }) => Number.isFinite(data[name])));
  const trials = new Map();
  for (const event of events) add(trials, text(event.data.trial) || "no trial", event);
  const series = [...trials].slice(-MOST_SERIES).map(([trial, rows]) => {
    const place = ({ ts, data }) => (clock ? data[clock] : (Date.parse(ts) - Date.parse(rows[0].ts)) / 60e3 || 0);
    return [trial, rows.map((row) => [place(row), row.data[metric]])];
  });
  const which = trials.size > MOST_SERIES ? `, the latest ${MOST_SERIES} trials` : "";
  return { title: metric, across: `as logged, by ${clock ?? "minute"}${which}`, series: new Map(series) };
}

function reportedPlots(study) {
  const groups = new Map();
  for (const event of study.ofType("metric")) {
    for (const [name] of numbers(event.data)) {
      if (![...CLOCKS, "seed", "ts"].includes(name)) add(groups, name, event);
    }
  }
  return [...groups].map((group) => () => reportedPlot(...group));
}

export function metrics(study, choices) {
  const plots = [...scorePlots(study), ...reportedPlots(study)];
  const shown = plots.slice(0, Number(choices.plots ?? FIRST_PLOTS));
  if (plots.length === 0) return el("div", { class: "card" }, quiet("Nothing has been measured yet."));
  return [
    shown.map((plot) => linePlot(plot())),
    shown.length < plots.length && el("p", {}, choice("plots", plots.length, `Show all ${plots.length}`)),
  ];
}
