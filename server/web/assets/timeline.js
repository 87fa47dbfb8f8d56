// A job's compiles as bars across time, in a band for each worker.

import { h, svg } from "./dom.js";
import { count, duration, sourceName, visible } from "./format.js";

const WIDTH = 1000;
const LANE = 10;
const KINDS = { kept: "units", "not kept": "lost", running: "live" };

// Each unit goes into the first lane that is free when it starts.
function pack(units, now) {
  const ends = [];
  const placed = units.map((unit) => {
    const free = ends.findIndex((end) => end <= unit.started);
    const lane = free < 0 ? ends.length : free;
    ends[lane] = unit.finished ?? now;
    return { ...unit, lane };
  });
  return [placed, ends.length];
}

function band(label, detail, lanes, shapes) {
  const height = `${Math.min(lanes * 18, Math.max(108, lanes * 3))}px`;
  const box = { viewBox: `0 0 ${WIDTH} ${lanes * LANE}`, preserveAspectRatio: "none", style: { height } };
  return h("div.band", h("div.who", h("b", label), " ", h("span.soft.small", detail)), svg("svg", box, shapes));
}

export function timeline({ queued, started, finished, now, units }, jobWorker) {
  const end = Math.max(finished ?? now, queued + 1);
  const x = (time) => (WIDTH * (Math.min(Math.max(time, queued), end) - queued)) / (end - queued);
  const bar = (kind, lane, from, to, title) => {
    const width = Math.max(x(to) - x(from) - 0.8, 0.8);
    return svg("rect", { class: kind, x: x(from), y: lane * LANE + 1, width, height: LANE - 2 }, svg("title", title));
  };
  const took = (from, to) => duration(((to ?? end) - from) / 1000);
  const unitBar = (unit) => {
    const times = `${took(unit.started, unit.finished)}, after ${took(unit.queued, unit.started)} in the queue`;
    return bar(
      KINDS[unit.state],
      unit.lane,
      unit.started,
      unit.finished ?? end,
      `${sourceName(unit.name ?? "a compile")}: ${times}`,
    );
  };
  const workers = [...new Set(units.map((unit) => unit.worker))].sort();
  const bands = workers.map((worker) => {
    const own = units.filter((unit) => unit.worker === worker).sort((a, b) => a.started - b.started);
    const [placed, lanes] = pack(own, end);
    return band(visible(worker), count(own.length, "run"), lanes, placed.map(unitBar));
  });
  const job = band("The job", jobWorker && `on ${visible(jobWorker)}`, 1, [
    bar("others", 0, queued, started ?? end, `waited ${took(queued, started)}`),
    started && bar("jobs", 0, started, end, `ran ${took(started, finished)}`),
  ]);
  const key = (kind, text) => h("span", h("i.swatch", { class: kind }), text);
  const has = (state) => units.some((unit) => unit.state === state);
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
      key("others", `waited ${took(queued, started)}`),
      started && key("jobs", `ran ${took(started, finished)}`),
      has("kept") && key("units", "compiled"),
      has("running") && key("live", "compiling"),
      has("not kept") && key("lost", "failed, ran again, or cannot be cached"),
    ),
  );
}
