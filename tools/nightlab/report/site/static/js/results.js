// Results in the shape of results.json, which format 1.3 lacks.

import { isObject, list, text } from "./format.js";

export const experimentsFor = (plan, hypothesis) =>
  list(plan?.experiments).filter((each) => each.hypothesis === hypothesis);

function claimOf(id, verdict, headline, experiment) {
  const [low, high] = list(headline.interval);
  const condition = {
    metric: text(headline.unit),
    value: headline.gate,
    direction: experiment?.gate?.value === headline.gate ? experiment?.gate?.direction : null,
  };
  const gate = { condition, verdict, estimate: { value: headline.observed, low, high } };
  const claim = { hypothesis: id, experiment: experiment?.id, gate: condition };
  return { claim, verdict, first: { gate } };
}

/** As much as a `run.done` event says by itself. */
export function resultsOf(run, { data }, plan) {
  const verdicts = Object.entries(isObject(data.verdicts) ? data.verdicts : {});
  const hypotheses = verdicts.map(([id, written]) => {
    const [verdict, headline] = [text(written), data.headline?.[id]];
    const [experiment] = plan?.run === run ? experimentsFor(plan, id) : [];
    const drawable = Number.isFinite(headline?.observed) && Number.isFinite(headline.gate);
    const claims = drawable ? [claimOf(id, verdict, headline, experiment)] : [];
    return { id, verdict, finding: data.findings?.[id], claims };
  });
  return { run, hypotheses };
}
