import { address, get, query, repeat, setQuery } from "./api.js";
import { h, render, setTitle } from "./dom.js";
import { advice, jobTable, noJobs, pager } from "./parts.js";
import { TARGETS } from "./targets.js";

const STATES = ["queued", "running", "succeeded", "cached", "failed", "cancelled", "error"];

function choice(label, name, values) {
  const option = (value) => h("option", { value, selected: value === query[name] }, value || "any");
  return h("label", label, h("select", { name }, ["", ...values].map(option)));
}

function field(label, name, placeholder) {
  return h(
    "label",
    label,
    h("input", { name, placeholder, value: query[name], type: "search", autocapitalize: "off" }),
  );
}

export function showJobs(main) {
  setTitle("Jobs");
  const list = h("section.card");
  const refresh = repeat(async () => {
    const { target, state, key, commit, before } = query;
    const filter = { target, state, key: key?.trim(), commit: commit?.trim() };
    const { jobs, next } = await get("/v1/jobs", { ...filter, before, brief: 1 });
    const filtered = before || Object.values(filter).some(Boolean);
    const hint = commit ? "Only jobs built with --git have a commit. " : "A key must be given by its whole name. ";
    const nothing = advice("No job matches", [(commit || key) && hint, h("a", { href: "/jobs" }, "Show all jobs")]);
    render(
      list,
      jobs.length ? jobTable(jobs) : filtered ? nothing : noJobs(),
      pager(
        ["Newest", before && address("/jobs", filter)],
        ["Older", next && address("/jobs", { ...filter, before: next })],
      ),
    );
  });
  const change = (event) => {
    setQuery({ [event.target.name]: event.target.value.trim(), before: "" });
    refresh();
  };
  main.append(
    h("h1", "Jobs"),
    h(
      "form.filters",
      { role: "search", oninput: change, onchange: change, onsubmit: (event) => event.preventDefault() },
      choice("Target", "target", TARGETS),
      choice("State", "state", STATES),
      field("Key", "key", "its name"),
      field("Commit", "commit", "its first digits"),
    ),
    list,
  );
}
