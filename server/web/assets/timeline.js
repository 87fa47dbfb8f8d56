// A job's compiles as bars across time, in a band for each worker.

import { h, svg } from "./dom.js";
import { count, duration, outputLabel, sourceName, visible } from "./format.js";

const WIDTH = 1000;
const LANE = 10;
// Only the longest get an element of their own, with a name to point at. Thousands would stall the page.
const NAMED_BARS = 400;
const KINDS = { kept: "units", "not kept": "lost", running: "live", pass: "passes" };
const kindOf = ({ state, pass }) => KINDS[pass && state === "kept" ? "pass" : state];

// Each unit goes into the first lane that is free when it starts.
function pack(units, now) {
  const ends = [];
  const placed = units.map((unit) => {
    const free = ends.findIndex((end) => end <= unit.started);
    const lane = free < 0 ? ends.length : free;
    ends[lane] = unit.finished ?? now;
    return [unit, lane];
  });
  return [placed, ends.length];
}

function band(label, detail, lanes, shapes, onclick) {
  const height = `${Math.min(lanes * 18, Math.max(108, lanes * 3))}px`;
  const box = { viewBox: `0 0 ${WIDTH} ${lanes * LANE}`, preserveAspectRatio: "none", style: { height }, onclick };
  return h("div.band", h("div.who", h("b", label), " ", h("span.soft.small", detail)), svg("svg", box, shapes));
}

// `shown` has the id of the unit that the reader chose, and a function that draws the page anew.
export function timeline({ queued, started, finished, waited, lost, now, units }, jobWorker, shown) {
  const end = Math.max(finished ?? now, queued + 1);
  const x = (time) => (WIDTH * (Math.min(Math.max(time ?? end, queued), end) - queued)) / (end - queued);
  const took = (from, to) => duration(((to ?? end) - from) / 1000);
  const outline = (from, to, lane = 0) => {
    const width = Math.max(x(to) - x(from) - 0.8, 0.8).toFixed(1);
    return `M${x(from).toFixed(1)} ${lane * LANE + 1}h${width}v${LANE - 2}h-${width}z`;
  };
  const shape = (kind, d, title) => svg("path", { class: kind, d }, title && svg("title", title));
  const length = (unit) => (unit.finished ?? end) - unit.started;
  const longest = new Set([...units].sort((a, b) => length(b) - length(a)).slice(0, NAMED_BARS));

  function describe(unit) {
    const name = unit.name ? sourceName(unit.name) : unit.pass ? "a pass" : "a compile";
    const times = `${took(unit.started, unit.finished)}, after ${took(unit.queued, unit.started)} in the queue`;
    return `${name}: ${times}${unit.output ? `, ${outputLabel(unit.output)}` : ""}`;
  }

  // Most bars are thinner than a finger, so a tap chooses the nearest.
  function choose(event, placed, lanes) {
    const box = event.currentTarget.getBoundingClientRect();
    const gap = (at, from, to) => Math.max(from - at, at - to, 0);
    const distance = ([unit, lane]) =>
      gap(event.clientX - box.left, (x(unit.started) * box.width) / WIDTH, (x(unit.finished) * box.width) / WIDTH) +
      gap(event.clientY - box.top, (lane * box.height) / lanes, ((lane + 1) * box.height) / lanes);
    shown.id = placed.reduce((best, next) => (distance(next) < distance(best) ? next : best))[0].id;
    shown.redraw();
  }

  function bars(placed) {
    const rest = Object.fromEntries(Object.values(KINDS).map((kind) => [kind, ""]));
    const named = [];
    for (const [unit, lane] of placed) {
      const [kind, d] = [kindOf(unit), outline(unit.started, unit.finished, lane)];
      if (unit.id === shown.id) named.push(shape(`named chosen ${kind}`, d, describe(unit)));
      else if (longest.has(unit)) named.push(shape(`named ${kind}`, d, describe(unit)));
      else rest[kind] += d;
    }
    return [Object.entries(rest).map(([kind, d]) => shape(kind, d)), named];
  }

  const workers = [...new Set(units.map((unit) => unit.worker))].sort();
  const bands = workers.map((worker) => {
    const own = units.filter((unit) => unit.worker === worker).sort((a, b) => a.started - b.started);
    const [placed, lanes] = pack(own, end);
    const chosen = own.find((unit) => unit.id === shown.id);
    return [
      band(visible(worker), count(own.length, "run"), lanes, bars(placed), (event) => choose(event, placed, lanes)),
      h("div.band", { hidden: !chosen }, h("span"), h("div.caption.small", chosen && describe(chosen))),
    ];
  });
  const job = band("The job", jobWorker && `on ${visible(jobWorker)}`, 1, [
    shape("others", outline(queued, started)),
    started && shape("jobs", outline(started, end)),
  ]);
  const key = (kind, text) => h("span", h("i.swatch", { class: kind }), text);
  const has = (state) => units.some((unit) => kindOf(unit) === KINDS[state]);
  return h(
    "div.timeline",
    h(
      "div",
      {
        role: "img",
        "aria-label": `${count(units.length, "run")} of a compiler on ${count(workers.length, "worker")}`,
      },
      job,
      bands,
      h(
        "div.band",
        h("span"),
        h(
          "div.axis",
          [0, 0.5, 1].map((share) => h("span", duration((share * (end - queued)) / 1000))),
        ),
      ),
    ),
    h(
      "div.keys.soft.small",
      key("others", `waited ${duration(waited / 1000)}`),
      lost > 0 && key("others", `lost ${duration(lost / 1000)} in earlier attempts`),
      started && key("jobs", `ran ${took(started, finished)}`),
      has("kept") && key("units", "compiled"),
      has("pass") && key("passes", "a compiler's pass"),
      has("running") && key("live", "compiling"),
      has("not kept") && key("lost", "failed, ran again, or cannot be cached"),
    ),
  );
}
