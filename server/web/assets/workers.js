import { get, repeat } from "./api.js";
import { h, render, setTitle } from "./dom.js";
import { count, duration, size, visible } from "./format.js";
import { amountOfWork, busySlots, card, chips, jobLink, noWorkers, runTime, table, time } from "./parts.js";

const NAMES_SHOWN = 3;

export function slurmCard(pools) {
  const trouble = ({ error, failures, retry }) =>
    error && [
      h("div.problem", visible(error)),
      h(
        "div.soft.small",
        count(failures, "failure"),
        retry && `; no new try before ${new Date(retry).toLocaleTimeString()}`,
      ),
    ];
  const columns = [
    ["Target", (pool) => pool.target, "lead strong"],
    ["Partition", (pool) => visible(pool.partition)],
    ["Running", (pool) => pool.running, "number"],
    ["Pending", (pool) => pool.pending, "number"],
    ["Limit", (pool) => pool.limit, "number"],
    ["Last failure", trouble, "bare wide"],
  ];
  return pools.length > 0 && card("Workers from Slurm", null, table(pools, columns));
}

function workerTable(workers, running) {
  const state = ({ silent, draining, jobs, units, passes }) =>
    silent ? "silent" : draining ? "draining" : jobs + units + passes ? "running" : "idle";
  const targets = ({ toolchains }) =>
    toolchains.length
      ? chips([...new Set(toolchains.map(({ target }) => target))])
      : h("span.soft", "It found no toolchain, and runs only jobs that declare an environment.");
  const work = ({ id, units, passes }) => [
    running
      .filter((job) => job.worker_id === id)
      .map((job) => h("div", jobLink(job), " ", h("span.soft", runTime(job)))),
    amountOfWork({ units, passes }),
  ];
  const memory = ({ memory, memory_in_use }) =>
    memory > 0 && (memory_in_use > 0 ? `${size(memory_in_use)} of ${size(memory)}` : size(memory));
  return table(workers, [
    ["Worker", (worker) => visible(worker.name), "lead strong"],
    ["State", (worker) => h("span.badge", { class: state(worker) }, state(worker)), "bare"],
    ["Busy slots", ({ slots, busy }) => busySlots(busy, slots, [["jobs", busy]])],
    ["Targets", targets, "bare wide"],
    ["Runs", work, "bare wide"],
    ["Memory", memory, "number"],
    ["Last heard", lastHeard, "number"],
  ]);
}

// By the farm's clock, which this machine's may differ from.
const lastHeard = ({ silent_seconds }) => `${duration(silent_seconds)} ago`;

function lostCard(workers) {
  const columns = [
    ["Worker", (worker) => visible(worker.name), "lead strong"],
    ["State", () => h("span.badge.failed", "lost"), "bare"],
    ["Slots", (worker) => worker.slots, "number"],
    ["Last heard", lastHeard, "number"],
  ];
  const note = h("span.soft", "They fell silent without leaving, and are listed for an hour.");
  return workers.length > 0 && card("Lost workers", note, table(workers, columns));
}

// Workers whose files differ are told apart.
function toolchainTable(workers) {
  const rows = new Map();
  for (const worker of workers) {
    for (const toolchain of worker.toolchains) {
      const key = ["target", "name", "version", "identity", "stamp"].map((part) => toolchain[part]).join(" ");
      (rows.get(key) ?? rows.set(key, { ...toolchain, names: [] }).get(key)).names.push(worker.name);
    }
  }
  const accepts = ({ archs = [], features = [] }) =>
    archs.length + features.length > 0 &&
    h("details", h("summary", [count(archs.length, "architecture"), ...features].join(", ")), chips(archs));
  const offered = ({ names }) =>
    names.length > NAMES_SHOWN
      ? h("details", h("summary", count(names.length, "worker")), visible(names.join(", ")))
      : visible(names.join(", "));
  const digest = (hex) => h("code.soft", { title: hex }, hex ? hex.slice(0, 8) : "probing again");
  return table(
    [...rows.keys()].sort().map((key) => rows.get(key)),
    [
      ["Target", (row) => visible(row.target), "tight strong bare"],
      ["Toolchain", (row) => visible(`${row.name} ${row.version}`), "tight bare"],
      ["Accepts", accepts, "bare wide"],
      ["On", offered],
      ["Programs", (row) => digest(row.identity), "number desktop"],
      ["Other files", (row) => digest(row.stamp), "number desktop"],
    ],
  );
}

function environmentsCard({ environments, images }) {
  const contents = ({ declared }) => chips([declared.image, ...(declared.conda ?? [])].filter(Boolean));
  const short = (digest) => h("code", { title: digest }, digest.replace("sha256:", "").slice(0, 12));
  const bytes = ["Size", (row) => size(row.size), "number"];
  return [
    environments.length > 0 &&
      card(
        "Environments",
        null,
        table(environments, [
          ["Environment", (row) => short(row.digest), "lead tight"],
          ["Holds", contents, "bare wide"],
          ["CPU", (row) => visible(row.machine)],
          ["Unpacked on", (row) => visible(row.workers.join(", "))],
          bytes,
          ["Last used", (row) => time(row.used), "number"],
        ]),
      ),
    images.length > 0 &&
      card(
        "Pushed images",
        null,
        table(images, [
          ["Image", (row) => short(row.image), "lead tight"],
          ["Name", (row) => visible(row.name ?? ""), "bare wide"],
          bytes,
          ["Pushed", (row) => time(row.pushed), "number"],
        ]),
      ),
  ];
}

export function showWorkers(main) {
  setTitle("Workers");
  const list = h("div.stack");
  main.append(h("h1", "Workers"), list);
  repeat(async () => {
    const running = { state: "running", brief: 1, limit: 200 };
    const [{ workers, lost_workers, slurm }, { jobs }, environments] = await Promise.all([
      get("/v1/status"),
      get("/v1/jobs", running),
      get("/v1/environments"),
    ]);
    const none = slurm.length ? h("p.note", "No worker is connected. Slurm starts one when a job waits.") : noWorkers();
    render(
      list,
      lostCard(lost_workers),
      h("section.card", workers.length ? workerTable(workers, jobs) : none),
      workers.some(({ toolchains }) => toolchains.length) && card("Toolchains", null, toolchainTable(workers)),
      ...environmentsCard(environments),
      slurmCard(slurm),
    );
  });
}
