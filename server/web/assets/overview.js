import { address, get, query, repeat } from "./api.js";
import { chart, roundTime } from "./chart.js";
import { h, render, setTitle } from "./dom.js";
import { count, duration, number, percent, size, sum, visible } from "./format.js";
import { amountOfWork, busySlots, card, chips, jobTable, meter, noJobs, noWorkers, table, time } from "./parts.js";
import { slurmCard } from "./workers.js";

const RANGES = { hour: "Hour", day: "Day", week: "Week", month: "Month" };
const NAMES_SHOWN = 5;

function tile(label, value, detail, kind) {
  return h("div.card.tile", { class: kind }, h("dt", label), h("dd.value", value), h("dd.soft.small", detail));
}

// What needs a person, in the order of its weight.
function alarms({ healthy, blocked, lost_workers, workers }) {
  const alarm = (kind, ...text) => h("p.notice.alarm", { class: kind, role: "alert" }, text);
  const link = (href, text) => h("a", { href }, text);
  const names = (list) =>
    visible(
      list
        .slice(0, NAMES_SHOWN)
        .map(({ name }) => name)
        .join(", "),
    ) + (list.length > NAMES_SHOWN ? " and more" : "");
  const silent = workers.filter((worker) => worker.silent);
  return [
    !healthy && alarm("failed", "The daemon cannot write to its database or its store. Its log has the cause."),
    blocked.map(({ target, kind, count: amount, waiting_for }) =>
      alarm(
        "failed",
        kind === "job"
          ? link(address("/jobs", { target, state: "queued" }), count(amount, "job"))
          : count(amount, "compile"),
        ` cannot run: waiting for ${visible(waiting_for)}.`,
      ),
    ),
    lost_workers.length > 0 &&
      alarm(
        "failed",
        link("/workers", count(lost_workers.length, "worker")),
        ` lost: ${names(lost_workers)}; last heard `,
        time(lost_workers[0].seen),
        ".",
      ),
    silent.length > 0 &&
      alarm("silent", link("/workers", count(silent.length, "worker")), ` not answering: ${names(silent)}.`),
  ];
}

// The farm counts passes among its units.
function workOf(targets, state) {
  const passes = sum(targets, (target) => target.passes[state]);
  const units = Math.max(0, sum(targets, (target) => target[state].unit) - passes);
  return { jobs: sum(targets, (target) => target[state].job), units, passes };
}

function tiles({ targets, workers, blocked, cache, slurm }) {
  const total = (name) => sum(workers, (worker) => worker[name]);
  const load = [
    `${total("busy")} of ${count(total("slots"), "slot")} busy`,
    total("memory_in_use") > 0 && h("div", `memory: ${size(total("memory_in_use"))} of ${size(total("memory"))}`),
    meter(total("slots"), ["jobs", total("busy")]),
  ];
  const work = (label, state, kind) => {
    const { jobs, units, passes } = workOf(targets, state);
    const rest = `and ${count(units, "compile")}${passes ? `, ${amountOfWork({ passes })}` : ""}`;
    return tile(label, count(jobs, "job"), rest, kind);
  };
  const own = Math.min(cache.percent_full, (100 * cache.bytes) / cache.max_bytes);
  return h(
    "dl.tiles",
    tile(
      "Workers",
      number(workers.length),
      workers.length ? load : "none is connected",
      !workers.length && !slurm.length && "alarm",
    ),
    work("Running", "running"),
    work("Queued", "queued", blocked.length > 0 && "alarm"),
    tile("Store", `${cache.percent_full}% full`, [
      `of ${size(cache.max_bytes)}; this namespace has ${size(cache.bytes)}`,
      meter(100, ["jobs", own], ["others", cache.percent_full - own]),
    ]),
  );
}

function targetTable(targets) {
  const work = (state) => (row) => amountOfWork(workOf([row], state)) || h("span.soft.none", "0");
  const slots = ({ slots, busy, running }) => {
    const own = Math.min(busy, Math.max(running.job, running.unit));
    const title = "Workers share their slots between targets. Grey is other targets' work.";
    return (
      slots > 0 &&
      busySlots(
        busy,
        slots,
        [
          ["jobs", own],
          ["others", busy - own],
        ],
        title,
      )
    );
  };
  return table(targets, [
    ["Target", ({ target }) => h("a", { href: address("/jobs", { target }) }, target), "strong bare tight"],
    ["Toolchains", (row) => (row.workers ? chips(row.toolchains) : h("span.soft", "No worker offers it")), "bare grow"],
    ["Workers", (row) => row.workers, "number"],
    ["Busy slots", slots],
    ["Running", work("running"), "number"],
    ["Queued", work("queued"), "number"],
  ]);
}

function ratio(name, kind, tops, bottoms, unit = 1) {
  const divide = (top, bottom) => (bottom > 0 ? top / bottom / unit : null);
  const values = tops.map((top, index) => divide(top, bottoms[index]));
  return { name, kind, values, total: divide(sum(tops), sum(bottoms)) };
}

function hitRate(name, kind, hits, misses) {
  const all = hits.map((value, index) => value + misses[index]);
  return { ...ratio(name, kind, hits, all), detail: (pick) => `${number(pick(hits))} of ${number(pick(all))}` };
}

function amount(name, kind, microseconds) {
  return { name, kind, values: microseconds.map((value) => value / 1e6), total: sum(microseconds) / 1e6 };
}

function seriesOf({ series }) {
  const hasPasses = sum(series.pass_hits) + sum(series.pass_runs) > 0;
  return [
    [
      hitRate("Jobs", "jobs", series.job_hits, series.job_misses),
      hitRate("Compiles", "units", series.unit_hits, series.unit_misses),
      ...(hasPasses ? [hitRate("Passes", "passes", series.pass_hits, series.pass_runs)] : []),
      hitRate("CI cache", "entries", series.cache_hits, series.cache_misses),
    ],
    [
      ratio("Jobs", "jobs", series.job_microseconds_waited, series.job_waits, 1e6),
      ratio("Compiles", "units", series.unit_microseconds_waited, series.unit_waits, 1e6),
    ],
    [
      amount("Cached jobs", "jobs", series.job_microseconds_saved),
      amount("Cached compiles", "units", series.unit_microseconds_saved),
    ],
  ];
}

function showCharts(section) {
  const range = Object.hasOwn(RANGES, query.range) ? query.range : "day";
  const settings = [
    { title: "Hit rate", note: "on the farm", format: percent, roundTop: () => 1 },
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
  const [alarming, now, activity, recent] = [h("div.stack"), h("div.stack"), h("section.stack"), h("div.stack")];
  main.append(h("h1.unseen", "Overview"), alarming, now, activity, recent);
  repeat(async () => {
    const [status, { jobs }] = await Promise.all([get("/v1/status"), get("/v1/jobs", { limit: 6, brief: 1 })]);
    const next = [status.workers.length + status.slurm.length === 0 && noWorkers(), jobs.length === 0 && noJobs()];
    render(alarming, alarms(status));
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
