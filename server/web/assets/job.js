import { address, get, repeat } from "./api.js";
import { h, render, setTitle } from "./dom.js";
import { duration, number, visible } from "./format.js";
import { LogView } from "./log_view.js";
import { advice, badge, card, chips, facts, isOpen, jobTitle, runTime, time } from "./parts.js";
import { artifactsCard, missesCard, provenanceCard, testsCard, testTotals } from "./results.js";
import { timeline } from "./timeline.js";

// Each daemon writes down its units once a second, so the last ones come after the job's end.
const SETTLE_MILLISECONDS = 3000;

function notice(job) {
  const said = (kind, ...text) => h("p.notice", { class: kind, role: "status" }, text);
  if (job.message) return said(job.purged ? "failed" : job.state, visible(job.message));
  if (job.waiting_for) return said("queued", `Waiting for ${visible(job.waiting_for)}.`);
  return (
    job.cached &&
    said("cached", "Nothing ran. The log and the timeline are those of an equal job, built ", time(job.finished), ".")
  );
}

function summary(job, { started, finished, waited }) {
  const { target, key, source, toolchain, environment, units, passes } = job;
  const ranAndCached = (ran, cached) => ran + cached > 0 && `${number(ran)} ran, ${number(cached)} cached`;
  const { image, conda = [] } = environment?.declared ?? {};
  const link = (filter, text) => h("a", { href: address("/jobs", filter) }, text);
  return [
    h("div.title", h("h1", jobTitle(job)), badge(job), h("code.soft", job.id)),
    notice(job),
    h(
      "section.card",
      facts([
        ["Target", link({ target }, target)],
        ["Toolchain", toolchain && visible(`${toolchain.name} ${toolchain.version}`)],
        ["Environment", environment && chips([image, conda].flat().filter(Boolean))],
        ["Key", link({ key }, key)],
        ["Commit", source.commit && link({ commit: source.commit }, h("code", source.commit.slice(0, 8)))],
        ["Submitted", time(job.created)],
        ["Worker", job.worker && visible(job.worker)],
        ["Waited", !job.cached && waited >= 1000 && duration(waited / 1000)],
        ["Ran", started && finished ? duration((finished - started) / 1000) : runTime(job)],
        ["Memory", job.manifest?.memory && visible(job.manifest.memory)],
        ["Compiles", ranAndCached(units.compiled, units.cached)],
        ["Passes", ranAndCached(passes.run, passes.cached)],
        ["Test", job.tests ? testTotals(job.tests) : job.test],
      ]),
    ),
  ];
}

export function showJob(main, id) {
  setTitle(`Job ${id}`);
  const [top, bottom] = [h("div.stack"), h("div.stack")];
  const known = new Map();
  let job;
  let times;
  let log;

  function redraw() {
    // A unit that has just ended is for a moment in neither of the farm's lists.
    const units = [...known.values()].filter(
      (unit) => unit.finished || (isOpen(job) && times.now - unit.seen < SETTLE_MILLISECONDS),
    );
    const note = times.truncated && h("span.soft", `the first ${number(units.length)} runs`);
    setTitle(`${jobTitle(job)}: ${job.state}`);
    // Failed tests are what a reader came for, so they go above the log.
    const tests = testsCard(job, shownTests);
    const hasFailures = job.tests?.failed > 0;
    render(top, summary(job, times), hasFailures && tests);
    render(
      bottom,
      !hasFailures && tests,
      artifactsCard(job, shownArtifacts),
      card("Timeline", note, timeline({ ...times, units }, job.worker, shownBar)),
      !job.cached && missesCard(job, units, shownMisses),
      provenanceCard(job),
    );
  }
  const [shownArtifacts, shownMisses] = [0, 1].map(() => ({ limit: 15, redraw }));
  const [shownTests, shownBar] = [{ redraw }, { redraw }];

  const refresh = repeat(async () => {
    try {
      [job, times] = await Promise.all([
        job && !isOpen(job) ? job : get(`/v1/jobs/${id}`),
        get(`/v1/jobs/${id}/units`),
      ]);
    } catch (error) {
      if (error.status !== 404) throw error;
      const why = "It may belong to another namespace, or be older than the 30 days for which jobs are kept. ";
      main.replaceChildren(
        h("h1", "No such job"),
        h("section.card", advice(id, [why, h("a", { href: "/jobs" }, "Show all jobs")])),
      );
      return false;
    }
    for (const unit of times.units) known.set(unit.id, { ...unit, seen: times.now });
    redraw();
    log?.keepInView();
    if (!log) {
      log = new LogView(id, refresh);
      main.append(top, log.element, bottom);
    }
    return isOpen(job) || times.now - (times.finished ?? 0) < SETTLE_MILLISECONDS;
  });
}
