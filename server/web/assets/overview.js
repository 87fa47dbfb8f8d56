import { address, get, query, repeat } from "./api.js";
import { chart, roundTime } from "./chart.js";
import { h, render, setTitle } from "./dom.js";
import { count, duration, number, percent, size, sum } from "./format.js";
import { card, chips, jobTable, meter, noJobs, noWorkers, table } from "./parts.js";
import { slurmCard } from "./workers.js";

const RANGES = { hour: "Hour", day: "Day", week: "Week", month: "Month" };

function tile(label, value, detail, kind) {
  return h("div.card.tile", { class: kind }, h("dt", label), h("dd.value", value), h("dd.soft.small", detail));
}

function tiles({ targets, workers, cache, slurm }) {
  const total = (state, kind) => sum(targets, (target) => target[state][kind]);
  const onDemand = (target) => slurm.some((pool) => pool.target === target && !pool.error);
  const stuck = targets.filter(
    ({ target, workers, queued }) => !workers && queued.job + queued.unit > 0 && !onDemand(target),
  );
  const slots = `${sum(workers, (worker) => worker.busy)} of ${count(
    sum(workers, (worker) => worker.slots),
    "slot",
  )} busy`;
  const units = (state) => `and ${count(total(state, "unit"), "compile")}`;
  return h(
    "dl.tiles",
    tile(
      "Workers",
      number(workers.length),
      workers.length ? slots : "none is connected",
      !workers.length && !slurm.length && "alarm",
    ),
    tile("Running", count(total("running", "job"), "job"), units("running")),
    tile(
      "Queued",
      count(total("queued", "job"), "job"),
      stuck.length ? `no worker for ${stuck.map(({ target }) => target).join(", ")}` : units("queued"),
      stuck.length > 0 && "alarm",
    ),
    tile("Store", size(cache.bytes), [
      `of ${size(cache.max_bytes)} · ${count(cache.results, "result")}`,
      meter(cache.max_bytes, ["jobs", cache.bytes]),
    ]),
  );
}

function targetTable(targets) {
  const work = ({ job, unit }) =>
    [job && count(job, "job"), unit && count(unit, "compile")].filter(Boolean).join(", ") || h("span.soft.none", "0");
  const slots = ({ slots, busy, running }) =>
    slots > 0 &&
    h(
      "span.slots",
      { title: "Workers share their slots between targets. Grey is other targets' jobs." },
      meter(slots, ["jobs", running.job], ["others", Math.max(0, busy - running.job)]),
      `${busy} of ${slots}`,
    );
  return table(targets, [
    ["Target", ({ target }) => h("a", { href: address("/jobs", { target }) }, target), "strong bare tight"],
    ["Toolchains", (row) => (row.workers ? chips(row.toolchains) : h("span.soft", "No worker offers it")), "bare grow"],
    ["Workers", (row) => row.workers, "number"],
    ["Busy slots", slots],
    ["Running", (row) => work(row.running), "number"],
    ["Queued", (row) => work(row.queued), "number"],
  ]);
}

function ratio(name, kind, tops, bottoms, unit = 1) {
  const divide = (top, bottom) => (bottom > 0 ? Math.max(top, 0) / bottom / unit : null);
  const values = tops.map((top, index) => divide(top, bottoms[index]));
  return { name, kind, values, total: divide(sum(tops), sum(bottoms)) };
}

function amount(name, kind, microseconds) {
  const values = microseconds.map((value) => Math.max(value, 0) / 1e6);
  return { name, kind, values, total: Math.max(sum(microseconds), 0) / 1e6 };
}

function seriesOf({ series, mean_unit_microseconds }) {
  const plus = (first, second) => first.map((value, index) => value + second[index]);
  const unitHits = series.unit_lookups.map((lookups, index) => lookups - series.unit_misses[index]);
  return [
    [
      ratio("Jobs", "jobs", series.job_hits, plus(series.job_hits, series.job_misses)),
      ratio("Compiles", "units", unitHits, series.unit_lookups),
      ratio("CI cache", "entries", series.cache_hits, plus(series.cache_hits, series.cache_misses)),
    ],
    [
      ratio("Jobs", "jobs", series.job_microseconds_waited, series.job_waits, 1e6),
      ratio("Compiles", "units", series.unit_microseconds_waited, series.unit_waits, 1e6),
    ],
    [
      amount("Cached jobs", "jobs", series.job_microseconds_saved),
      amount(
        "Compiles, estimated",
        "units",
        unitHits.map((hits) => hits * mean_unit_microseconds),
      ),
    ],
  ];
}

function showCharts(section) {
  const range = Object.hasOwn(RANGES, query.range) ? query.range : "day";
  const settings = [
    { title: "Hit rate", note: "share of lookups", format: percent, roundTop: () => 1 },
    { title: "Wait for a worker", note: "mean", format: duration, roundTop: roundTime },
    { title: "Compile time saved", note: "total", format: duration, roundTop: roundTime, stacked: true },
  ];
  const figures = settings.map(() => h("figure.card.chart"));
  const draws = settings.map((setting, index) => chart(figures[index], setting));
  const link = ([name, label]) => h("a", { href: `/?range=${name}`, "aria-current": name === range && "true" }, label);
  section.append(
    h("header.heading", h("h2", "Activity"), h("nav.tabs", { "aria-label": "Time" }, Object.entries(RANGES).map(link))),
    h("div.charts", figures),
  );
  repeat(async () => {
    const past = await get("/v1/history", { range });
    seriesOf(past).forEach((series, index) => {
      draws[index]({ ...past, series });
    });
  });
}

export function showOverview(main) {
  setTitle("Overview");
  const [now, activity, recent] = [h("div.stack"), h("section.stack"), h("div.stack")];
  main.append(h("h1.unseen", "Overview"), now, activity, recent);
  repeat(async () => {
    const [status, { jobs }] = await Promise.all([get("/v1/status"), get("/v1/jobs", { limit: 6, brief: 1 })]);
    const next = [status.workers.length + status.slurm.length === 0 && noWorkers(), jobs.length === 0 && noJobs()];
    render(
      now,
      tiles(status),
      next.some(Boolean) && card("Next steps", null, next),
      card("Targets", h("a", { href: "/workers" }, "All workers"), targetTable(status.targets)),
      slurmCard(status.slurm),
    );
    render(recent, jobs.length > 0 && card("Recent jobs", h("a", { href: "/jobs" }, "All jobs"), jobTable(jobs)));
    if (!activity.firstChild) showCharts(activity);
  });
}
