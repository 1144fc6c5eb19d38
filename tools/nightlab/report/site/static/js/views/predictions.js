// What was predicted, beside what came of it.

import { badge, el, quiet, table } from "../dom.js";
import { list, number, percent, span, text } from "../format.js";
import { newest } from "./paging.js";

const FIRST_ROWS = 8;

/** Either end may come first, as the report takes them. */
function ends(interval) {
  const [a, b] = list(interval);
  return [a, b].every(Number.isFinite) && a > b ? [b, a] : [a, b];
}

function about({ run, seq, data }, seals) {
  const late = seals.some((seal) => seal.run === run && seal.seq < seq);
  return quiet(`run ${text(run)} · ${text(data.exp)} ${text(data.metric)} `,
    late && badge("made after the seal", "unchecked"));
}

function predicted({ point, interval, verdict_guess: guess, confidence }) {
  const [low, high] = ends(interval);
  return [
    el("b", {}, number(point)),
    low != null && ` (${span(low, high)})`,
    guess && [" ", badge(text(guess))],
    Number.isFinite(confidence) && el("span", { class: "quiet" }, ` ${percent(confidence)} sure`),
  ];
}

function observed({ claim, first, verdict }, { interval }, named) {
  const value = first.gate.estimate?.value;
  const [low, high] = ends(interval);
  const comparable = [value, low, high].every(Number.isFinite);
  const place = low <= value && value <= high ? "inside" : "outside";
  return el("p", {},
    named && `${claim.arm} `, el("b", {}, number(value)), " ", badge(verdict),
    comparable && el("span", { class: "quiet" }, ` ${place} the interval`));
}

function outcome({ run, data }, runs) {
  const results = runs.find((each) => each.run === run);
  if (!results) return quiet("not yet known");
  const claims = results.hypotheses.flatMap((each) => each.claims)
    .filter(({ claim }) => claim.experiment === data.exp && (data.arm ?? claim.arm) === claim.arm);
  if (claims.length === 0) return quiet("no result for it");
  return claims.map((result) => observed(result, data, claims.length > 1));
}

export function predictions(study, choices) {
  const [shown, more] = newest(study.ofType("prediction"), "predictions", choices, FIRST_ROWS);
  if (shown.length === 0) return quiet("No prediction has been logged.");
  const seals = study.ofType("run.sealed");
  const row = (event) => [
    [el("p", {}, event.msg), about(event, seals)],
    predicted(event.data),
    outcome(event, study.runs),
  ];
  return [table(["Prediction", "Predicted", "Observed"], shown.map(row)), more];
}
