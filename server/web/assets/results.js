// What a job compiled and made, and where that came from.

import { address } from "./api.js";
import { h, save } from "./dom.js";
import { count, duration, number, outputLabel, size, sourceName, sum, visible } from "./format.js";
import { card, chips, facts, table } from "./parts.js";

const KERNELS_SHOWN = 6;

// Shows the first rows of a long list. `shown` has its limit, and a function that draws the page anew.
function shortened(rows, columns, shown) {
  const onclick = () => {
    shown.limit += 500;
    shown.redraw();
  };
  return [
    table(rows.slice(0, shown.limit), columns),
    rows.length > shown.limit &&
      h("button.more", { onclick }, `Show more: ${number(rows.length - shown.limit)} are left`),
  ];
}

// A job can report anything as its misses, so nothing is taken for granted of their shape.
// A source that is compiled for two outputs gets two rows.
function compiles(misses, units) {
  const sources = new Map();
  const row = (name, output) => {
    const outputs = sources.get(name) ?? sources.set(name, new Map()).get(name);
    if (!outputs.has(output))
      outputs.set(output, { name, output, outputs, reasons: new Set(), workers: new Set(), runs: 0 });
    return outputs.get(output);
  };
  for (const { name, output = "", reasons, compared_with } of misses) {
    const own = Object.assign(row(String(name), String(output)), { compared_with });
    for (const reason of [reasons ?? []].flat()) own.reasons.add(visible(reason));
  }
  for (const { name, output = "", pass, worker, queued, started, finished, memory = 0 } of units) {
    if (!name || !finished || pass) continue;
    const own = row(name, output);
    own.workers.add(worker);
    own.runs++;
    own.memory = Math.max(own.memory ?? 0, memory);
    own.ran = (own.ran ?? 0) + (finished - started) / 1000;
    own.waited = (own.waited ?? 0) + (started - queued) / 1000;
  }
  return [...sources.values()].flatMap((outputs) => [...outputs.values()]).sort((a, b) => (b.ran ?? 0) - (a.ran ?? 0));
}

export function missesCard(job, units, shown) {
  const rows = compiles(job.misses ?? [], units);
  const reasons = (row) => [
    [...row.reasons].map((reason) => h("div", sourceName(reason))),
    row.compared_with && h("div.soft.small", `compared with ${visible(row.compared_with)}`),
  ];
  const file = ({ name, output, outputs }) => [
    h("code", sourceName(name)),
    outputs.size > 1 && output && h("div.soft.small", outputLabel(output)),
  ];
  const ran = ({ ran, runs }) => ran !== undefined && [duration(ran), runs > 1 && h("span.soft", ` in ${runs} runs`)];
  const columns = [
    ["File", file, "lead"],
    [
      "Why it missed",
      (row) => (row.reasons.size ? reasons(row) : !job.finished && h("span.soft", "known when the job ends")),
      "bare wide",
    ],
    ["Worker", (row) => visible([...row.workers].join(", "))],
    ["Waited", (row) => row.waited !== undefined && duration(row.waited), "number"],
    ...(rows.some((row) => row.memory) ? [["Memory", (row) => row.memory > 0 && size(row.memory), "number"]] : []),
    ["Ran", ran, "number"],
  ];
  return (
    rows.length > 0 && card("Compiles that missed", h("span.soft", "slowest first"), shortened(rows, columns, shown))
  );
}

export const testTotals = ({ passed, failed, skipped }) =>
  `${number(passed)} passed, ${number(failed)} failed, ${number(skipped)} skipped`;

export function testsCard({ tests }, shown) {
  if (!tests) return false;
  // Failures come first, and at first alone.
  shown.limit ??= Math.min(tests.failed || Infinity, 15);
  const about = ({ name, state, message }) => [
    h("code", visible(name)),
    message && h(state === "failed" ? "pre.message" : "div.soft.small", sourceName(message)),
  ];
  const columns = [
    ["Result", ({ state }) => h("span.badge", { class: state }, state), "bare verdict"],
    ["Test", about, "lead test"],
    ["Ran", ({ milliseconds }) => milliseconds && duration(milliseconds / 1000), "number"],
  ];
  const unlisted = tests.passed + tests.failed + tests.skipped - tests.cases.length;
  return card(
    "Tests",
    h("span.soft", testTotals(tests)),
    tests.cases.length > 0 && shortened(tests.cases, columns, shown),
    unlisted > 0 && h("p.note", `The reports among the artifacts have ${number(unlisted)} more.`),
  );
}

function holdings({ holds, link }) {
  if (link) return h("span.soft", `a link to ${visible(link)}`);
  if (!holds) return "";
  const { machines, instruction_set, gpu_archs, glibc, needs = [], farm_only = [], kernel_count, kernels = [] } = holds;
  const names = (list) => h("code", visible(list.join(", ")));
  const all = [names(kernels), kernel_count > kernels.length && " …"];
  return [
    chips([machines, instruction_set, gpu_archs, glibc && `needs glibc ${glibc}`].flat().filter(Boolean)),
    needs.length > 0 && h("div.small", "Needs ", names(needs)),
    farm_only.length > 0 && h("div.small.warning", "Only on the farm: ", names(farm_only)),
    kernel_count > KERNELS_SHOWN
      ? h("details.small", h("summary", count(kernel_count, "kernel")), all)
      : kernel_count > 0 && h("div.small", `${count(kernel_count, "kernel")}: `, all),
  ];
}

export function artifactsCard({ id, state, artifacts }, shown) {
  const name = ({ path, link }) =>
    link ? visible(path) : h("a", { href: address(`/v1/jobs/${id}/artifact`, { path }) }, visible(path));
  const columns = [
    ["File", name, "lead"],
    ["Holds", holdings, "bare wide"],
    ["Size", (artifact) => size(artifact.size), "number bare"],
    ["SHA-256", ({ sha256 }) => h("code.soft", { title: sha256 }, sha256.slice(0, 12)), "number"],
  ];
  const total = `${count(artifacts.length, "file")}, ${size(sum(artifacts, (artifact) => artifact.size))}`;
  const note = h("span.soft", total, state === "failed" && "; not signed, since the job failed");
  return artifacts.length > 0 && card("Artifacts", note, shortened(artifacts, columns, shown));
}

export function provenanceCard({ name, provenance, source, toolchain, manifest, deps = [], environment, worker }) {
  const code = (text) => text && h("code", visible(text));
  const repository = ({ git, commit, path }) =>
    h("div", code([git, commit, path && `at ${path}`].filter(Boolean).join(" ")));
  const packages = (environment?.packages ?? []).map(({ channel, file }) => h("div", code(`${channel}/${file}`)));
  const others = [...(source.submodules ?? []), ...deps];
  const onclick = () => save(`${name}.provenance.json`, [`${JSON.stringify(provenance, null, 2)}\n`]);
  return card(
    provenance ? "Provenance" : "Inputs",
    provenance && h("button", { onclick }, "Download, signed"),
    h(
      "div.listed",
      facts([
        ["Repository", code(source.git && [source.git, source.ref].filter(Boolean).join(" "))],
        ["Commit", code(source.commit)],
        ["Source tree", code(source.tree)],
        ["Also uses", others.length > 0 && others.map(repository)],
        ["Toolchain", toolchain && visible(`${toolchain.name} ${toolchain.version} on ${worker}`)],
        ["Its programs", code(toolchain?.identity)],
        ["Its other files", !environment && code(toolchain?.stamp)],
        ["Environment", code(environment?.digest)],
        [
          "Its image",
          environment?.image && code([...new Set([environment.declared.image, environment.image])].join(" ")),
        ],
        [
          "Its packages",
          packages.length > 0 && h("details", h("summary", count(packages.length, "package")), packages),
        ],
        ["Signed by", provenance && code(JSON.parse(atob(provenance.payload)).predicate.runDetails.builder.id)],
        [
          "To check a file",
          provenance && ["Save it beside the signed download, and run ", code("accelfarm verify FILE")],
        ],
      ]),
    ),
    h(
      "details.settings",
      h("summary", "Settings from the manifest"),
      h("pre", visible(JSON.stringify(manifest, null, 2))),
    ),
  );
}
