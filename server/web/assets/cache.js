import { address, get, query, repeat, setQuery } from "./api.js";
import { h, render, setTitle } from "./dom.js";
import { count, number, size, sum, visible } from "./format.js";
import { advice, card, pager, table, time } from "./parts.js";

const TOOLS = { archive: "Saved folders", ccache: "ccache", sccache: "sccache", bazel: "Bazel", gradle: "Gradle" };
const SCOPES_SHOWN = 100;

function scopeTable(rows) {
  const link = ({ scope, tool }) => h("a", { href: address("/cache", { scope, tool }) }, TOOLS[tool]);
  return table(rows, [
    ["Scope", (row) => h("code", visible(row.scope)), "lead"],
    ["Kind", link, "bare"],
    ["Entries", (row) => number(row.entries), "number"],
    ["Size", (row) => size(row.bytes), "number"],
    ["Last saved", (row) => time(row.saved), "number bare"],
  ]);
}

// Main comes first, and then the scopes that were written last.
function sorted(rows) {
  const newest = new Map();
  for (const { scope, saved } of rows) newest.set(scope, Math.max(newest.get(scope) ?? 0, Date.parse(saved)));
  newest.set("main", Number.MAX_SAFE_INTEGER);
  return rows.sort(
    (a, b) => newest.get(b.scope) - newest.get(a.scope) || a.scope.localeCompare(b.scope) || b.bytes - a.bytes,
  );
}

function search(label, name, refresh) {
  const oninput = (event) => {
    setQuery({ [name]: event.target.value, after: "" });
    refresh();
  };
  const input = h("input", { name, value: query[name], type: "search", autocapitalize: "off", oninput });
  return h("div.filters", { role: "search" }, h("label.wide", label, input));
}

function showScopes(main) {
  setTitle("CI cache");
  const list = h("div.stack");
  const refresh = repeat(async () => {
    const { scopes } = await get("/v1/cache/scopes");
    const rows = sorted(scopes.filter(({ scope }) => scope.includes(query.match ?? "")));
    const totals = `${count(
      sum(rows, (row) => row.entries),
      "entry",
      "entries",
    )}, ${size(sum(rows, (row) => row.bytes))}`;
    const empty = advice(
      "Nothing is cached in the scopes that you can read",
      "Save a folder, or make a token for ccache, sccache, Bazel or Gradle:",
      "accelfarm cache save deps-1 node_modules",
      "accelfarm token create ci --role cache --scope main",
    );
    render(
      list,
      card(
        "Scopes",
        h("span.soft", totals),
        rows.length
          ? scopeTable(rows.slice(0, SCOPES_SHOWN))
          : scopes.length
            ? h("p.note", "No scope matches.")
            : empty,
        rows.length > SCOPES_SHOWN && h("p.note", `${number(rows.length - SCOPES_SHOWN)} more; search for a scope.`),
      ),
    );
  });
  main.append(h("h1", "CI cache"), search("Find a scope", "match", refresh), list);
}

function showEntries(main, { scope, tool }) {
  const title = `${TOOLS[tool]} in ${visible(scope)}`;
  setTitle(title);
  const list = h("section.card");
  const refresh = repeat(async () => {
    const filter = { scope, tool, prefix: query.prefix };
    const { entries, next } = await get("/v1/cache/scope", { ...filter, after: query.after });
    const columns = [
      ["Key", (entry) => h("code", visible(entry.key)), "lead"],
      ["Size", (entry) => size(entry.size), "number bare"],
      ["Saved by", (entry) => entry.saved_by],
      ["Saved", (entry) => time(entry.saved), "number bare"],
    ];
    render(
      list,
      entries.length ? table(entries, columns) : h("p.note", "No entry matches."),
      pager(
        ["First", query.after && address("/cache", filter)],
        ["Next", next && address("/cache", { ...filter, after: next })],
      ),
    );
  });
  main.append(
    h("div", h("a", { href: "/cache" }, "All scopes"), h("h1", title)),
    search("Key starts with", "prefix", refresh),
    list,
  );
}

export function showCache(main) {
  (query.scope && Object.hasOwn(TOOLS, query.tool) ? showEntries : showScopes)(main, query);
}
