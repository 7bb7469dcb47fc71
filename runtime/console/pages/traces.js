import { form, submit } from "../actions.js";
import { get, path } from "../api.js";
import { h } from "../dom.js";
import { count, duration, exactTime, time } from "../format.js";
import { badge, card, facts, faint, field, link, mono, row, select, table, tiles, track } from "../parts.js";

const TONES = 4;
const INDENT_MAX = 14;
const spell = (micros) => duration(micros / 1000);

export const traces = (context) => (context.item ? waterfall(context) : list(context));

async function list({ base, href, query, setQuery }) {
  const slower_than_micros = Math.round((query.slower ?? 0) * 1000);
  const all = await get(`${base}/traces`, { limit: 100, slower_than_micros, only_failed: query.outcome === "failed" });
  const longest = Math.max(1, ...all.map((it) => it.duration_micros));
  const columns = [
    ["Began", (it) => faint(time(it.began)), "tight"],
    ["Request", (it) => link(href("traces", it.trace_id), it.name), "clip"],
    [
      "Status",
      (it) => badge(it.failure ? "bad" : it.notes.status < 400 ? "good" : "warn", it.notes.status ?? "left"),
      "tight",
    ],
    ["Version", (it) => it.notes.version, "tight"],
    ["Took", (it) => spell(it.duration_micros), "number.tight"],
    ["", (it) => row(track("series-0", it.duration_micros / longest))],
  ];
  const open = ({ id, ...filters }) => (id ? (location.hash = href("traces", id.trim())) : setQuery(filters));
  return [
    form(
      "row.fields",
      open,
      field(
        "Slower than, in ms",
        h("input", { name: "slower", type: "number", min: 0, step: "any", value: query.slower }),
      ),
      field(
        "Outcome",
        select(
          { name: "outcome" },
          [
            ["", "Any"],
            ["failed", "5xx"],
          ],
          query.outcome,
        ),
      ),
      field("Or a trace's id", h("input.mono", { name: "id", size: 34 })),
      submit("Search"),
    ),
    card(null, null, table(all, columns, "No traced request matches.")),
  ];
}

async function waterfall({ base, href, item, query }) {
  const all = await get(base + path`/traces/${item}`);
  const endOf = (span) => span.offset_micros + span.duration_micros;
  const zoomed = all.find((span) => span.id === query.span);
  const [start, end] = zoomed ? [zoomed.offset_micros, endOf(zoomed)] : [0, Math.max(...all.map(endOf))];
  const [spans, whole] = [all.filter((span) => span.offset_micros <= end && endOf(span) >= start), end - start || 1];
  const nodes = [...new Set(all.map((it) => it.node))];
  // On one node the colours are free to tell the layers apart.
  const groupOf = (span) => (nodes.length > 1 ? nodes.indexOf(span.node) : layerOf(span));
  const draw = (span) => {
    const tone = span.failure ? "bad" : `series-${groupOf(span) % TONES}`;
    const name = h(
      span.failure ? "span.clip.bad" : "span.clip",
      { style: { paddingLeft: `${Math.min(span.depth, INDENT_MAX) * 0.8}rem` } },
      span.name,
    );
    const from = Math.max(start, span.offset_micros);
    const bar = track(tone, Math.max(endOf(span) - from, 1) / whole, (from - start) / whole);
    const { request_id, ...notes } = span.notes;
    const details = facts([
      ["Span", row(mono(span.id), link(href("traces", item, { span: span.id }), "Zoom to it"))],
      ["Began", exactTime(span.began)],
      ["Failure", span.failure],
      ["Request", request_id && link(href("logs", null, { request_id }), mono(request_id))],
      ...Object.entries(notes),
    ]);
    return h(
      "details.span",
      null,
      h(
        "summary",
        null,
        name,
        h("span.clip.faint", null, span.node),
        h("span.number", null, spell(span.duration_micros)),
        bar,
      ),
      details,
    );
  };
  const scale = h(
    "div.row.spread",
    null,
    [0, whole / 2, whole].map((micros) => h("span", null, spell(micros))),
  );
  const head = h(
    "div.spans-head",
    null,
    h("span", null, "Span"),
    h("span", null, "Node"),
    h("span.number", null, "Took"),
    scale,
  );
  return [
    tiles(
      ["Duration", spell(whole)],
      ["Spans", count(spans.length)],
      ["Nodes", count(nodes.length)],
      ["Failed", count(spans.filter((it) => it.failure).length)],
    ),
    card(
      spans[0].name,
      [zoomed && link(href("traces", item), "Show all"), h("span.mono.faint", null, item)],
      h("div.scroll", null, head, spans.map(draw)),
    ),
  ];
}

function layerOf({ name, notes }) {
  if (notes.version) {
    return 0;
  }
  return name.startsWith("sandbox") ? 1 : /^(bigtable|gfs|chunkserver)\./.test(name) ? 3 : 2;
}
