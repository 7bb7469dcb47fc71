import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { count, duration, percent, short } from "../format.js";
import { live } from "../live.js";
import { card, outLink, row, select, table, tiles } from "../parts.js";
import { pauseNotice } from "./pauses.js";

const RANGES = [
  ["5", "Last 5 minutes"],
  ["15", "Last 15 minutes"],
  ["60", "Last hour"],
  ["360", "Last 6 hours"],
  ["1440", "Last day"],
];

export async function overview(context) {
  const {
    app,
    base,
    query: { minutes = "15" },
    setQuery,
    signal,
  } = context;
  const onchange = ({ target }) => setQuery({ minutes: target.value });
  const draw = async () => {
    const [figures, instances] = await Promise.all([get(`${base}/chart`, { minutes }), get(`${base}/instances`)]);
    return [totals(figures.total, instances), charts(figures), byVersion(figures.versions, instances)];
  };
  return [
    h(
      "div.row.spread",
      null,
      row(app.services.map(({ url }) => outLink(url))),
      select({ name: "range", "aria-label": "Time", onchange }, RANGES, minutes),
    ),
    pauseNotice(context, ["queues", "cron", "mail"]),
    await live(signal, 5000, draw),
  ];
}

function totals({ requests, server_errors, p50_ms, p99_ms }, instances) {
  return tiles(
    ["Requests", count(requests)],
    ["Server errors", percent(server_errors / requests), server_errors > 0 ? "bad" : ""],
    ["Median latency", duration(p50_ms)],
    ["99th percentile", duration(p99_ms)],
    ["Instances", count(instances.length)],
  );
}

function charts({ points, step_seconds }) {
  const times = points.map((point) => point.at);
  const rate = (name, tone, key) => ({ name, tone, values: points.map((point) => point[key] / step_seconds) });
  const latency = (name, index) => ({
    name,
    tone: `series-${index}`,
    values: points.map((point) => point[`${name}_ms`]),
  });
  return h(
    "div.columns",
    null,
    chart("Requests a second", times, [rate("all", "series-0", "requests")], short),
    chart("Latency", times, ["p50", "p95", "p99"].map(latency), duration),
    chart("Errors a second", times, [rate("4xx", "warn", "client_errors"), rate("5xx", "bad", "server_errors")], short),
  );
}

function byVersion(versions, instances) {
  const instancesOf = ({ service, version }) =>
    instances.filter((it) => it.service === service && it.version === version);
  const columns = [
    ["Service", (it) => it.service],
    ["Version", (it) => it.version],
    ["Instances", (it) => count(instancesOf(it).length), "number"],
    ["Requests", (it) => count(it.requests), "number"],
    ["4xx", (it) => count(it.client_errors), "number"],
    ["5xx", (it) => count(it.server_errors), "number"],
    ["p50", (it) => duration(it.p50_ms), "number"],
    ["p95", (it) => duration(it.p95_ms), "number"],
    ["p99", (it) => duration(it.p99_ms), "number"],
  ];
  return card("By version", null, table(versions, columns, "No request came in this time."));
}
