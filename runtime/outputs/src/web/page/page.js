// Polls the daemon while the page is in view. Names and labels reach the page through `textContent` alone.
"use strict";

const POLL_MS = 150;
// No answer is shown for longer than this after it was asked for.
const STALE_MS = 1000;
const GIVE_UP_MS = 5000;
// A line is broken where no verdict came for more slots than this.
const GAP_SLOTS = 5;

const measure = (key, limit, title, question) => ({ key, limit, title, question });
const SENSOR = measure("sensor", "max_sensor_uncertainty", "Sensor uncertainty", "Is the picture degraded?");
const MODEL = measure("model", "max_model_uncertainty", "Model uncertainty", "Is the view unfamiliar?");
// A bundle without a ModelNet has this in its place.
const NOVELTY = { ...MODEL, limit: "max_novelty", title: "Novelty" };

const REASONS = {
  uncalibrated: "The bundle is not calibrated.",
  stale_calibration: "The bundle has changed since its calibration.",
  camera_lost: "The camera was lost.",
  corrupted: "The weights were damaged in memory a moment ago.",
  blank: "The picture is one flat colour.",
  frozen: "The picture is frozen.",
  late: "The verdict came too late.",
  invalid_output: "A network gave invalid numbers.",
  input_degraded: "The picture is degraded.",
  unfamiliar: "The view is unfamiliar.",
  novel: "The view is unlike those it was calibrated on.",
  contradicted: "ModelNet prefers another label.",
  low_confidence: "The classifier is unsure.",
  high_risk: "The risk of a wrong label is too high.",
  unsettled: "There were warnings a moment ago.",
};

const main = document.querySelector("main");
const copy = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);
const percent = (name, share) => (share === null ? [] : [`${name} ${Math.round(100 * share)}%`]);

// Text that has not changed is left alone, so that a screen reader does not repeat it.
function say(parent, selector, text) {
  const element = parent.querySelector(selector);
  if (element.textContent !== text) element.textContent = text;
}

function addCard() {
  const card = main.appendChild(copy("camera"));
  card.querySelector(".charts").append(copy("chart"), copy("chart"), copy("axis"));
  const picture = card.querySelector("img");
  picture.onload = () => {
    picture.hidden = false;
    say(card, "figcaption", `What the networks get, ${picture.naturalWidth} × ${picture.naturalHeight}`);
  };
  return card;
}

function drawChart(chart, { key, limit, title, question }, { trend, thresholds, slot, slots }) {
  const recent = (trend ?? []).filter((point) => point.slot > slot - slots);
  const points = recent.filter((point) => point[key] !== null);
  const threshold = thresholds?.[limit] ?? null;
  const top = 1.15 * Math.max(0.01, 1.4 * threshold, ...points.map((point) => point[key]));
  const x = (point) => point.slot - slot + slots;
  const y = (value) => (98 - (98 * Math.max(value, 0)) / top).toFixed(1);
  const joins = (index) => index > 0 && points[index].slot - points[index - 1].slot <= GAP_SLOTS;
  const paths = {
    line: points.map((point, index) => `${joins(index) ? "L" : "M"}${x(point)} ${y(point[key])}h0`),
    limit: threshold === null ? [] : [`M0 ${y(threshold)}H${slots}`],
    warned: recent.filter((point) => !point.reliable).map((point) => `M${x(point)} 0h-1v100h1z`),
  };
  chart.querySelector("svg").setAttribute("viewBox", `0 0 ${slots} 100`);
  for (const [name, steps] of Object.entries(paths)) chart.querySelector(`.${name}`).setAttribute("d", steps.join(""));
  const value = points.at(-1)?.[key].toFixed(2) ?? "not measured";
  say(chart, ".title", title);
  say(chart, ".question", question);
  say(chart, ".value", threshold === null ? value : `${value}, threshold ${threshold.toFixed(2)}`);
}

function showVerdict(card, tone, trust, why, label = null, numbers = []) {
  card.className = tone;
  say(card, ".trust", trust);
  say(card, ".why", why);
  say(card, ".label", label ?? "–");
  say(card, ".numbers", numbers.join(" · "));
}

function showCamera(card, view) {
  say(card, ".name", view.camera);
  const doubt = view.in_doubt ? ` Verdicts ${view.in_doubt.first} to ${view.in_doubt.last} are in doubt.` : "";
  say(card, ".repairs", view.repairs ? `Repairs of memory: ${view.repairs}.${doubt}` : "");
  if (view.frame === null) {
    showVerdict(card, "stale", `No verdict: ${view.state}`, view.detail);
  } else {
    const why = view.reasons.map((reason) => REASONS[reason] ?? reason.replaceAll("_", " ")).join("\n");
    const [tone, trust] = view.reliable ? ["reliable", "Reliable"] : ["unreliable", "Not reliable"];
    const numbers = [...percent("confidence", view.confidence), ...percent("risk", view.risk)];
    showVerdict(card, tone, trust, why || view.detail, view.label, numbers);
  }
  // After a restart the card may be another camera's.
  if (view.picture) card.querySelector("img").src = `data:image/png;base64,${view.picture}`;
  else card.querySelector("img").hidden = true;
  const [upper, lower] = card.querySelectorAll(".chart");
  drawChart(upper, SENSOR, view);
  drawChart(lower, Number.isFinite(view.thresholds?.max_novelty) ? NOVELTY : MODEL, view);
}

function show(views) {
  document.body.className = "";
  say(document, "#link", "Live");
  while (main.children.length > views.length) main.lastChild.remove();
  views.forEach((view, index) => showCamera(main.children[index] ?? addCard(), view));
}

function showSilence() {
  document.body.className = "silent";
  say(document, "#link", "No answer from forewarn");
  for (const card of main.children) showVerdict(card, "stale", "Stale", "Nothing here is current.");
}

async function poll() {
  let expiry = setTimeout(showSilence, STALE_MS);
  for (;;) {
    const asked = performance.now();
    const views = document.hidden
      ? null
      : await fetch("state", { signal: AbortSignal.timeout(GIVE_UP_MS) })
          .then((answer) => answer.json())
          .catch(() => null);
    const left = asked + STALE_MS - performance.now();
    if (views && left > 0) {
      clearTimeout(expiry);
      expiry = setTimeout(showSilence, left);
      show(views);
    }
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
}

// A hidden page's timers may sleep, and it must not come back showing an old verdict.
document.addEventListener("visibilitychange", () => document.hidden && showSilence());
poll();
