import { address, get, query, repeat, setQuery } from "./api.js";
import { h, render, setTitle } from "./dom.js";
import { count, number, size, sum, visible } from "./format.js";
import { advice, card, pager, table, time } from "./parts.js";

const TOOLS = { archive: "Saved folders", ccache: "ccache", sccache: "sccache", bazel: "Bazel", gradle: "Gradle" };
const SCOPES_SHOWN = 100;
const TYPING_MILLISECONDS = 250;

const kindLink = ({ scope, tool }) => h("a", { href: address("/cache", { scope, tool }) }, TOOLS[tool]);

function scopeTable(rows) {
  return table(rows, [
    ["Scope", (row) => h("code", visible(row.scope)), "lead"],
    ["Kind", kindLink, "bare"],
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

function search(label, refresh) {
  const oninput = (event) => {
    setQuery({ match: event.target.value, prefix: "", after: "" });
    refresh();
  };
  const input = h("input", {
    name: "match",
    value: query.match ?? query.prefix,
    type: "search",
    autocapitalize: "off",
    oninput,
  });
  return h("div.filters", { role: "search" }, h("label.wide", label, input));
}

const entryColumns = [
  ["Key", (entry) => h("code", visible(entry.key)), "lead"],
  ["Size", (entry) => size(entry.size), "number bare"],
  ["Saved by", (entry) => entry.saved_by],
  ["Saved", (entry) => time(entry.saved), "number bare"],
];

// A search reads every key, so it is made once for each text, and only when the reader has stopped typing.
function entrySearch(filter, columns) {
  let last = {};
  return async (text) => {
    if (text !== last.text) {
      await new Promise((go) => setTimeout(go, TYPING_MILLISECONDS));
      if (text !== wanted()) return h("p.note", "Searching…");
      last = { text, ...(await get("/v1/cache/search", { ...filter, text })) };
    }
    return [
      last.entries.length ? table(last.entries, columns) : h("p.note", "No entry matches."),
      last.truncated && h("p.note", "There are more; type more of the key."),
    ];
  };
}

const wanted = () => query.match?.trim() ?? "";

function showScopes(main) {
  setTitle("CI cache");
  const list = h("div.stack");
  const place = (entry) => [h("code", visible(entry.scope)), " ", kindLink(entry)];
  const find = entrySearch({}, entryColumns.toSpliced(1, 0, ["Scope", place]));
  const refresh = repeat(async () => {
    const { scopes } = await get("/v1/cache/scopes");
    const text = wanted();
    const found = text && (await find(text));
    const rows = sorted(scopes.filter(({ scope }) => scope.toLowerCase().includes(text.toLowerCase())));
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
        rows.length > 0 && h("span.soft", totals),
        rows.length
          ? scopeTable(rows.slice(0, SCOPES_SHOWN))
          : scopes.length
            ? h("p.note", "No scope matches.")
            : empty,
        rows.length > SCOPES_SHOWN && h("p.note", `${number(rows.length - SCOPES_SHOWN)} more; search for a scope.`),
      ),
      found && card("Entries", null, found),
    );
  });
  main.append(h("h1", "CI cache"), search("Find a scope or a key", refresh), list);
}

function showEntries(main, { scope, tool }) {
  const title = `${TOOLS[tool]} in ${visible(scope)}`;
  setTitle(title);
  const list = h("section.card");
  const find = entrySearch({ scope, tool }, entryColumns);
  const refresh = repeat(async () => {
    if (wanted()) return render(list, await find(wanted()));
    const filter = { scope, tool, prefix: query.prefix };
    const { entries, next } = await get("/v1/cache/scope", { ...filter, after: query.after });
    render(
      list,
      entries.length ? table(entries, entryColumns) : h("p.note", "No entry matches."),
      pager(
        ["First", query.after && address("/cache", filter)],
        ["Next", next && address("/cache", { ...filter, after: next })],
      ),
    );
  });
  main.append(h("div", h("a", { href: "/cache" }, "All scopes"), h("h1", title)), search("Find a key", refresh), list);
}

export function showCache(main) {
  (query.scope && Object.hasOwn(TOOLS, query.tool) ? showEntries : showScopes)(main, query);
}
