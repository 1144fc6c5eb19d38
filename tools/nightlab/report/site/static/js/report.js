// The report, which the lab renders. It is fetched only while the reader has it open.

const details = document.querySelector("#report details");
const shadow = details.querySelector("div").attachShadow({ mode: "open" });
const style = Object.assign(document.createElement("link"), { rel: "stylesheet", href: "css/report.css" });
const body = document.createElement("div");

export async function showReport() {
  if (!details.open) return;
  if (!body.isConnected) shadow.append(style, body);
  const response = await fetch("report-body.html", { cache: "no-store" }).catch(() => null);
  // The page's one use of markup: the lab has escaped it, and the page's policy bars any script.
  if (response?.ok) body.innerHTML = await response.text();
  else body.textContent = "The report cannot be fetched.";
}

function openIfNamed() {
  if (location.hash === "#report") details.open = true;
}

details.addEventListener("toggle", showReport);
addEventListener("hashchange", openIfNamed);
openIfNamed();
