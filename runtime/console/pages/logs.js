import { button, form, submit } from "../actions.js";
import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { exactTime } from "../format.js";
import { repeat } from "../live.js";
import { badge, card, faint, field, link, mono, select, tableRow } from "../parts.js";

const LEVELS = [
  ["", "All"],
  ["info", "Info and up"],
  ["warning", "Warnings and up"],
  ["error", "Errors"],
  ["request", "Requests"],
];
const TONES = { debug: "faint", info: "series-0", warning: "warn", error: "bad" };
const PAGE = 200;
const SHOWN_MAX = 2000;

export async function logs(context) {
  const { base, query, signal } = context;
  const instant = (local) => local && new Date(local).toISOString();
  const filters = { ...query, since: instant(query.since), until: instant(query.until), limit: PAGE };
  const [body, status, columns] = [h("tbody"), faint(), columnsOf(context)];
  const rowsOf = ({ entries }) => entries.toReversed().map((entry) => tableRow(entry, columns));
  const [first, versions] = await Promise.all([get(`${base}/logs`, filters), get(`${base}/versions`)]);
  let [newest, oldest] = [first, first];
  const empty = h("p.empty", { hidden: first.entries.length > 0 }, "No entry matches yet.");
  const isLive = h("input", { type: "checkbox", name: "live", checked: !query.until });

  const hasOlder = () => oldest.unsearched != null || oldest.entries.length >= PAGE;
  const older = button("Show older", async () => {
    const from = oldest.unsearched == null ? { until: oldest.entries[0].at } : { through: oldest.unsearched };
    oldest = await get(`${base}/logs`, { ...filters, ...from });
    isLive.checked = false;
    body.append(...rowsOf(oldest));
    [older.hidden, empty.hidden] = [!hasOlder(), body.rows.length > 0];
  });
  older.hidden = !hasOlder();
  const follow = async () => {
    newest = await get(`${base}/logs`, { ...filters, after: newest.position });
    body.prepend(...rowsOf(newest));
    empty.hidden = body.rows.length > 0;
    for (const row of [...body.rows].slice(SHOWN_MAX)) {
      row.remove();
      older.hidden = true;
    }
    return newest.entries.length >= PAGE ? "Entries come faster than this shows them" : "";
  };
  repeat(signal, 1000, async () => isLive.checked && fill(status, await follow().catch((error) => error.message)));

  const head = h(
    "thead",
    null,
    h(
      "tr",
      null,
      columns.map(([heading]) => h("th", { scope: "col" }, heading)),
    ),
  );
  const entries = h("div.scroll", null, h("table.dense", null, head, fill(body, rowsOf(first))), empty);
  return [
    filterForm(context, versions),
    card("Newest first", [status, h("label", null, isLive, " Live")], entries),
    h("div", null, older),
  ];
}

function columnsOf({ href }) {
  const toneOf = ({ level, status }) => TONES[level] ?? (status >= 500 ? "bad" : status >= 400 ? "warn" : "good");
  return [
    ["Time", (it) => h("span.mono.faint", null, exactTime(it.at)), "tight"],
    ["Level", (it) => badge(toneOf(it), it.level), "tight"],
    ["Message", (it) => h("pre", null, it.message)],
    [
      "Version",
      (it) => faint(it.service === "default" ? it.version : [it.service, it.version].filter(Boolean).join("/")),
      "tight",
    ],
    [
      "Request",
      (it) => it.request_id && link(href("logs", null, { request_id: it.request_id }), mono(it.request_id)),
      "tight",
    ],
    ["", (it) => it.trace_id && link(href("traces", it.trace_id), "Trace"), "tight"],
  ];
}

function filterForm({ query, setQuery }, versions) {
  const input = (name, type = "text") => h("input", { name, type, value: query[name], size: 12 });
  const names = [...new Set(versions.map((it) => it.version))].map((name) => [name]);
  return form(
    "row.fields",
    setQuery,
    field("Text", input("text", "search")),
    field("Level", select({ name: "level" }, LEVELS, query.level)),
    field("Version", select({ name: "version" }, [["", "All"], ...names], query.version)),
    field("Request id", input("request_id")),
    field("From", input("since", "datetime-local")),
    field("Until", input("until", "datetime-local")),
    submit("Search"),
  );
}
