// All that the page knows. Only FORMAT.json, state.json and the feed must exist, as in format 1.3.

import { Feed } from "./feed.js";
import { resultsOf } from "./results.js";

const RESULTS = ["run.done", "findings.revised"];

async function fetchJson(name, { optional = false } = {}) {
  const response = await fetch(name, { cache: "no-store" });
  // Some hosts answer for a missing file with a page of their own.
  const isPage = response.headers.get("Content-Type")?.startsWith("text/html");
  if (optional && (isPage || [403, 404].includes(response.status))) return null;
  if (!response.ok) throw new Error(`${name}: ${response.status}`);
  return response.json();
}

export class Study {
  feed = new Feed();
  /** The events of the types that FORMAT.json knows, oldest first. */
  events = [];
  /** Each analysed run as its findings now stand, oldest first. */
  runs = [];
  #files = new Map();

  /** Returns whether anything has changed. */
  async refresh() {
    const state = await fetchJson("state.json");
    if (this.#isAnotherRecord(state)) {
      this.feed = new Feed();
      this.#files.clear();
    }
    const { feed } = this;
    await feed.advance(state.offset);
    if (feed.replaced) return false;
    const version = JSON.stringify([state, feed.start, feed.end]);
    if (version === this.version) return false;
    [this.format, this.overview, this.plan] = await Promise.all([
      fetchJson("FORMAT.json"),
      fetchJson("overview.json", { optional: true }),
      fetchJson("plan.json", { optional: true }),
    ]);
    this.events = feed.events.filter(({ type }) => Object.hasOwn(this.format.events.types, type));
    this.runs = await this.#readRuns();
    Object.assign(this, { state, version });
    return true;
  }

  ofType(...types) {
    return this.events.filter(({ type }) => types.includes(type));
  }

  #isAnotherRecord({ project, offset, head }) {
    const seen = this.state;
    if (!seen) return false;
    const replaced = this.feed.replaced || (offset === seen.offset && head !== seen.head);
    return project !== seen.project || offset < seen.offset || replaced;
  }

  #readRuns() {
    const events = [...(this.overview?.results ?? []), ...this.ofType(...RESULTS)];
    const latest = new Map(events.map((event) => [event.data.for_run ?? event.run, event]));
    const runs = [...latest].sort(([a], [b]) => a - b);
    return Promise.all(runs.map(async ([run, event]) =>
      (await this.#readFile(event.data.file)) ?? resultsOf(run, event, this.plan)));
  }

  /** A results file never changes, so it is fetched once. */
  async #readFile(name) {
    if (!/^runs\/r\d+\/[\w-]+\.json$/.test(name)) return null;
    if (!this.#files.get(name)) this.#files.set(name, await fetchJson(name, { optional: true }));
    return this.#files.get(name);
  }
}
