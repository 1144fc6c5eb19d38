// Poll the record, and draw each view of it.

import { fill, quiet } from "./dom.js";
import { count } from "./format.js";
import { showLive, showReport } from "./rendered.js";
import { Study } from "./study.js";
import { hypotheses } from "./views/hypotheses.js";
import { metrics } from "./views/metrics.js";
import { models } from "./views/models.js";
import { predictions } from "./views/predictions.js";
import { spend } from "./views/spend.js";
import { status } from "./views/status.js";
import { timeline } from "./views/timeline.js";
import { trials } from "./views/trials.js";

const VIEWS = { status, hypotheses, metrics, trials, predictions, spend, models, timeline };
const POLL_MS = 750;
const CONCLUDED_POLL_MS = 10_000;
/** How much of a long feed is read without being asked for. */
const UNASKED_BYTES = 8 * 2 ** 20;

const study = new Study();
/** What the reader has chosen, by the names of the views' buttons. */
const choices = {};
const [trouble, earlier] = ["#trouble", "#earlier"].map((id) => document.querySelector(id));
let wantedBytes = UNASKED_BYTES;
let wake = () => {};

function drawView(node) {
  try {
    fill(node, VIEWS[node.dataset.view](study, choices));
  } catch (error) {
    fill(node, quiet("This part of the record cannot be shown."));
    reportError(error);
  }
}

function draw() {
  document.title = study.overview?.title ?? study.state.project;
  document.querySelectorAll("[data-view]").forEach(drawView);
  earlier.hidden = study.feed.start === 0;
  earlier.querySelector("b").textContent = count(study.feed.events.length);
  document.body.dataset.ready = "";
}

async function update() {
  const milestones = study.overview?.milestones;
  await study.feed.extendBack(wantedBytes);
  if (!(await study.refresh())) return;
  draw();
  await showLive(study.overview?.live);
  if (milestones && milestones !== study.overview?.milestones) showReport();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-view] button");
  if (!button) return;
  choices[button.name] = button.value;
  drawView(button.closest("[data-view]"));
});
document.addEventListener("visibilitychange", () => wake());
earlier.querySelector("button").addEventListener("click", ({ target }) => {
  target.textContent = "Loading…";
  wantedBytes = Infinity;
  wake();
});

for (;;) {
  const pause = study.state?.status === "concluded" ? CONCLUDED_POLL_MS : POLL_MS;
  try {
    if (!document.hidden || !study.state) await update();
    trouble.hidden = true;
  } catch (error) {
    trouble.textContent = `The record cannot be read (${error.message}). This page keeps trying.`;
    trouble.hidden = false;
  }
  await new Promise((resolve) => setTimeout((wake = resolve), pause));
}
