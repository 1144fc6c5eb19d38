// Each hypothesis as its latest test left it, with every attempt named.

import { badge, el, quiet } from "../dom.js";
import { counted, list, number, text } from "../format.js";
import { gateWords, intervalPlot } from "../interval-plot.js";
import { experimentsFor } from "../results.js";

const measure = ({ metric, of }, control) =>
  control && ["difference", "ratio"].includes(of) ? `${metric} ${of}` : metric;

function evidence({ estimate }, stage, { arm, control }) {
  const facts = [
    Number.isFinite(estimate?.control_mean)
      ? `${arm} ${number(estimate.arm_mean)}, ${control} ${number(estimate.control_mean)}`
      : arm,
    stage.units != null && counted(stage.units, "unit"),
    stage.failed_units > 0 && `${stage.failed_units} failed`,
  ];
  return facts.filter(Boolean).join(" · ");
}

/** The gate, or one guard. `pick` takes its ruling from a stage. */
function figure({ claim, first, replication }, name, pick) {
  const stages = replication ? [["sealed", first], ["replication", replication]] : [["", first]];
  const rows = stages.map(([label, stage]) => ({ label, ...pick(stage) })).filter((row) => row.estimate);
  const ruling = pick(first);
  return el("figure", {},
    el("figcaption", {},
      el("b", {}, [name, measure(ruling.condition, claim.control)].filter(Boolean).join(" · ")),
      el("span", { class: "quiet" }, evidence(ruling, first, claim))),
    rows.length > 0
      ? intervalPlot(ruling.condition, rows)
      : quiet(`Gate ${gateWords(ruling.condition)}. ${ruling.reason}`));
}

const figures = (result) => [
  figure(result, result.claim.experiment, (stage) => stage.gate),
  list(result.first.guards).map((_, at) => figure(result, "guard", (stage) => stage.guards[at])),
];

function planned({ id, gate, metric, primary_metric: prose }) {
  if (!Number.isFinite(gate?.value)) return null;
  return el("figure", {},
    el("figcaption", {}, el("b", {}, `${id} · ${text(metric ?? prose)}`), el("span", { class: "quiet" }, "no verdict yet")),
    intervalPlot(gate, []));
}

function checks({ checks: all = [], reason, isolation, waived = [] }) {
  const passed = all.filter(({ status }) => status === "passed");
  const open = all.filter(({ status }) => ["failed", "unchecked"].includes(status));
  return [
    open.map(({ name, status, detail }) =>
      quiet(badge(status), ` ${name}`, !reason.includes(detail) && `: ${detail}`)),
    isolation && quiet(
      `${counted(passed.length, "check")} passed. Isolation: ${isolation}.`,
      waived.length > 0 && ` The owner accepts: ${waived.join(", ")}.`),
  ];
}

/** A run that ended before its seal replaces no test. Format 1.3 has no seals, and no findings. */
const wasTested = ({ claims, finding }) => claims.length > 0 || !finding;

function card({ id, statement, criterion }, study) {
  const attempts = study.runs.flatMap((results) =>
    results.hypotheses.filter((each) => each.id === id).map((each) => ({ ...results, ...each })));
  const last = attempts.findLast(wasTested) ?? attempts.at(-1);
  return el("article", { class: "card hypothesis" },
    el("div", { class: "stack" },
      el("p", { class: "facts" },
        el("b", {}, id),
        last ? [badge(last.verdict), last.finding && badge(last.finding)] : badge("Untested"),
        last && study.state.run > 1 && el("span", { class: "quiet" }, `in run ${last.run}`)),
      el("h3", {}, last?.statement ?? statement),
      quiet(last?.reason ?? criterion),
      last && checks(last),
      attempts.length > 1 && quiet("Every attempt: ",
        attempts.map(({ run, verdict }) => [badge(`run ${run} ${verdict}`, verdict), " "]))),
    el("div", { class: "stack" },
      last ? last.claims.map(figures) : experimentsFor(study.plan, id).map(planned)));
}

export function hypotheses(study) {
  const named = [
    ...list(study.plan?.experiments).map(({ hypothesis }) => ({ id: hypothesis })),
    ...study.runs.flatMap((run) => run.hypotheses),
    ...list(study.overview?.hypotheses),
  ];
  const all = [...new Map(named.map((each) => [each.id, each])).values()];
  all.sort((a, b) => text(a.id).localeCompare(text(b.id), "en", { numeric: true }));
  return all.length > 0 ? all.map((each) => card(each, study)) : quiet("None is planned yet.");
}
