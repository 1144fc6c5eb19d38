// The parts of the page that the lab renders: the report, and what a type of experiment shows.

/** A function that fetches the file into the node, apart from the page's own styles. */
function part(node, file) {
  const shadow = node.attachShadow({ mode: "open" });
  const style = Object.assign(document.createElement("link"), { rel: "stylesheet", href: "css/report.css" });
  const body = document.createElement("div");
  return async () => {
    if (!body.isConnected) shadow.append(style, body);
    const response = await fetch(file, { cache: "no-store" }).catch(() => null);
    // The page's one use of markup: the lab has escaped it, and the page's policy bars any script.
    if (response?.ok) body.innerHTML = await response.text();
    else body.textContent = "This part cannot be fetched.";
  };
}

const details = document.querySelector("#report details");
const fetchReport = part(details.querySelector("div"), "report-body.html");

/** It is fetched only while the reader has it open. */
export async function showReport() {
  if (details.open) await fetchReport();
}

const live = document.querySelector("#live");
const fetchLive = part(live.querySelector("div"), "live.html");
let shown;

/** `version` changes whenever it does, and is null while there is nothing to show. */
export async function showLive(version) {
  if (version && version !== shown) await fetchLive();
  shown = version;
  live.hidden = !version;
}

function openIfNamed() {
  if (location.hash === "#report") details.open = true;
}

details.addEventListener("toggle", showReport);
addEventListener("hashchange", openIfNamed);
openIfNamed();
