// Where the project is, and what it waits for.

import { badge, el, quiet } from "../dom.js";
import { counted, text, time } from "../format.js";

function phases({ format, state }) {
  const { names } = format.phases;
  const now = state.status === "concluded" ? names.length : names.indexOf(state.phase);
  return el("ol", { class: "phases", "data-tone": state.status, "aria-label": "Phases" },
    names.map((name, at) =>
      el("li", { class: at < now ? "done" : null, "aria-current": at === now ? "step" : null }, name)));
}

const gate = ({ type, question, since }) =>
  el("div", { class: "card notice", "data-tone": "awaiting_gate" },
    el("div", {},
      quiet(`Waiting for the owner since ${time(since)} · ${text(type).replaceAll("_", " ")}`),
      el("p", {}, text(question))));

export function status(study) {
  const { format, overview, state } = study;
  const running = state.active_trials.length;
  const facts = [
    `Run ${state.run}`,
    `revision ${state.revision}`,
    running > 0 && `${counted(running, "trial")} running`,
    `updated ${time(study.events.at(-1)?.ts ?? state.updated_at)}`,
  ];
  return [
    el("p", { class: "facts" },
      badge(format.state.status_badges[state.status] ?? state.status, state.status),
      el("span", { class: "quiet" }, facts.filter(Boolean).join(" · "))),
    el("h1", {}, overview?.title ?? state.project),
    phases(study),
    state.awaiting && gate(state.awaiting),
  ];
}
