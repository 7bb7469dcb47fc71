// A line chart over time. The pointer or the arrow keys choose the moment that its legend shows.

import { fill, h, svg } from "./dom.js";
import { clock } from "./format.js";
import { card, faint } from "./parts.js";

const HEIGHT = 100;

/** A series has a `name`, a `tone`, and `values` in which `null` is a gap. */
export function chart(title, times, series, spell) {
  const [last, top] = [times.length - 1, roundUp(Math.max(0, ...series.flatMap(({ values }) => values)))];
  const rule = (part) => svg("line.rule", { x1: 0, x2: last, y1: part * HEIGHT, y2: part * HEIGHT });
  const cursor = svg("line.cursor", { y1: 0, y2: HEIGHT });
  const plot = canvas(
    last,
    [0, 0.5, 1].map(rule),
    series.map((one) => curve(one, top, series.length === 1)),
    cursor,
  );
  const legend = h("div.legend.row", { "aria-live": "polite" });
  const moment = faint();
  let chosen = last;
  const choose = (index) => {
    chosen = Math.max(0, Math.min(last, index));
    ["x1", "x2"].forEach((end) => cursor.setAttribute(end, chosen));
    const entry = ({ name, tone, values }) => h(`span.key.${tone}`, null, `${name} ${spell(values[chosen])}`);
    fill(moment, clock(times[chosen]));
    fill(legend, series.map(entry));
  };
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -last, End: last }[event.key];
    if (step) {
      event.preventDefault();
      choose(chosen + step);
    }
  };
  const onpointermove = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    choose(Math.round(((clientX - left) / width) * last));
  };
  choose(last);
  const scale = h(
    "div.scale",
    null,
    [top, top / 2, 0].map((value) => h("span", null, spell(value))),
  );
  const axis = h(
    "div.row.spread.faint",
    null,
    [0, last >> 1, last].map((index) => h("span", null, clock(times[index]).slice(0, 5))),
  );
  const label = `${title}. The arrow keys move through time`;
  const attributes = {
    tabindex: 0,
    role: "group",
    "aria-label": label,
    onkeydown,
    onpointermove,
    onpointerleave: () => choose(last),
  };
  return card(title, moment, legend, h("div.chart", attributes, scale, plot, axis));
}

export function sparkline(values) {
  const plot = canvas(values.length - 1, curve({ tone: "series-0", values }, Math.max(...values) || 1, true));
  Object.assign(plot.style, { height: "1.6rem", width: "9rem" });
  return h("div.chart", { style: { margin: 0 } }, plot);
}

function canvas(width, ...children) {
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    children,
  );
}

function curve({ tone, values }, top, isFilled) {
  // The step of no length makes a dot of a value that stands alone.
  const point = (value, x) => `${values[x - 1] == null ? "M" : "L"}${x} ${HEIGHT * (1 - value / top)}h0`;
  const d = values.map((value, x) => (value == null ? "" : point(value, x))).join("");
  return svg(`g.${tone}`, null, isFilled && svg("path.area", { d: `${d}V${HEIGHT}H0Z` }), svg("path.curve", { d }));
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}
