import { get, path } from "../api.js";
import { sparkline } from "../chart.js";
import { h } from "../dom.js";
import { count, duration, percent } from "../format.js";
import { live } from "../live.js";
import { badge, card, faint, link, outLink, table } from "../parts.js";

/** Each is a call. */
const CHARTED_MAX = 30;

export function apps({ signal }) {
  return live(signal, 10000, async () => {
    const all = await get("apps");
    const chartOf = (app) => get(path`apps/${app.id}/chart`, { minutes: 60 }).catch(() => undefined);
    const charts = await Promise.all(all.slice(0, CHARTED_MAX).map(chartOf));
    const columns = [
      ["App", ({ id }) => link(path`#/apps/${id}/`, h("strong", null, id))],
      [
        "Address",
        ({ services }) => (services.length > 0 ? outLink(mainOf(services).url) : faint("Not deployed")),
        "clip",
      ],
      ["Serving", ({ services }) => Object.keys(mainOf(services)?.shares ?? {}).join(", ")],
      ["Last hour", ({ chart }) => chart && sparkline(chart.points.map((point) => point.requests))],
      ["Requests", ({ chart }) => count(chart?.total.requests), "number"],
      ["p95", ({ chart }) => duration(chart?.total.p95_ms), "number"],
      ["5xx", ({ chart }) => percent(chart?.total.server_errors / chart?.total.requests), "number"],
      ["Your role", ({ role }) => badge("faint", role), "tight"],
    ];
    const charted = all.map((app, index) => ({ ...app, chart: charts[index] }));
    return card(null, null, table(charted, columns, "There is no app that you may view. `gale deploy` adds one."));
  });
}

const mainOf = (services) => services.find(({ name }) => name === "default") ?? services[0];
