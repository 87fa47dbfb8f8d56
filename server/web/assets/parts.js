// Pieces that several pages use.

import { h } from "./dom.js";
import { age, count, duration, visible } from "./format.js";

export const isOpen = (job) => job.state === "queued" || job.state === "running";

export function badge(job) {
  const state = job.cached ? "cached" : job.state;
  return h("span.badge", { class: state }, state);
}

// A touch screen shows no title, so a tap on any time turns them all into dates, and back.
let exactTimes = false;
const timeText = (text) => (exactTimes ? new Date(text).toLocaleString() : age(text));

function switchTimes() {
  exactTimes = !exactTimes;
  for (const element of document.querySelectorAll("time")) element.textContent = timeText(element.dateTime);
}

export const time = (text) =>
  h("time", { datetime: text, title: new Date(text).toLocaleString(), onclick: switchTimes }, timeText(text));

export const busySlots = (busy, slots, parts, title) =>
  h("span.slots", { title }, meter(slots, ...parts), `${busy} of ${slots}`);

// Leaves out the kinds of which there is none.
export const amountOfWork = ({ jobs, units, passes }) =>
  [jobs && count(jobs, "job"), units && count(units, "compile"), passes && count(passes, "pass", "passes")]
    .filter(Boolean)
    .join(", ");

export const chips = (words) =>
  h(
    "span.chips",
    words.map((word) => h("code.chip", visible(word))),
  );

export function card(title, extra, ...children) {
  return h("section.card", h("header", h("h2", title), extra), children);
}

// What to do next, where there is nothing to show.
export function advice(title, text, ...commands) {
  return h("div.advice", h("h3", title), h("p", text), commands.length > 0 && h("pre", commands.join("\n")));
}

export const noWorkers = () =>
  advice(
    "No worker is connected",
    "Make a key, and start a worker with it on a machine that has a toolchain:",
    "accelfarm key create my-worker --role worker > worker.json",
    "accelfarm-worker --config worker.json",
  );

export const noJobs = () =>
  advice("No jobs yet", "Build a project, and it shows up here as it runs:", "cd my-project", "accelfarm build");

// Each part is a class and an amount.
export function meter(total, ...parts) {
  const width = (amount) => `${Math.min(100, (100 * amount) / Math.max(total, 1))}%`;
  return h(
    "span.meter",
    parts.map(([kind, amount]) => h("span", { class: kind, style: { width: width(amount) } })),
  );
}

// Each column is a heading, a function that gives a row's cell, and perhaps classes. On a phone a row becomes a block,
// in which a "lead" cell has a line of its own, a "bare" one no label, and a "desktop" one is left out.
export function table(rows, columns) {
  const cell = (row, [label, make, kind]) => h("td", { class: kind, "data-label": label }, make(row) ?? "");
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map(([label, , kind]) => h("th", { class: kind, scope: "col" }, label)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          columns.map((column) => cell(row, column)),
        ),
      ),
    ),
  );
}

export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.map(([label, value]) => value && h("div", h("dt", label), h("dd", value))),
  );
}

export function runTime(job) {
  if (job.cached || !job.started || (!job.finished && !isOpen(job))) return "";
  const seconds = Math.floor(((job.finished ? Date.parse(job.finished) : Date.now()) - Date.parse(job.started)) / 1000);
  return seconds < 1 ? "< 1 s" : duration(seconds);
}

export const jobTitle = ({ project, name }) => visible(project ? `${project} / ${name}` : name);

export const jobLink = (job) => h("a", { href: `/jobs/${encodeURIComponent(job.id)}` }, jobTitle(job));

export function jobTable(jobs) {
  const title = (job) => [
    jobLink(job),
    " ",
    h("code.soft", job.id),
    job.message && h("div.soft.small.clipped", { title: visible(job.message) }, visible(job.message)),
  ];
  const commit = ({ source }) => source.commit && h("code", { title: visible(source.git) }, source.commit.slice(0, 8));
  return table(jobs, [
    ["Job", title, "lead"],
    ["State", badge, "bare"],
    ["Target", (job) => job.target, "tight desktop"],
    ["Key", (job) => job.key],
    ["Commit", commit],
    ["Worker", (job) => !job.cached && job.worker, "desktop"],
    ["Ran", runTime, "number"],
    ["Submitted", (job) => time(job.created), "number bare"],
  ]);
}

// The reader's way on, and back to the start, in a list that comes in pages. Either address may be missing.
export function pager([firstLabel, first], [nextLabel, next]) {
  const link = (label, href) => (href ? h("a.button", { href }, label) : h("span"));
  return (first || next) && h("nav.pager", { "aria-label": "More" }, link(firstLabel, first), link(nextLabel, next));
}
