// What the pages are made of.

import { h } from "./dom.js";
import { percent, sentence } from "./format.js";

export const link = (href, ...children) => h("a", { href }, children);
export const outLink = (href) => h("a", { href, target: "_blank", rel: "noreferrer" }, href);
export const mono = (text) => h("span.mono", null, text);
export const faint = (...children) => h("span.faint", null, children);
export const row = (...children) => h("div.row", null, children);
export const padded = (...children) => h("div.padded.stack", null, children);
export const badge = (tone, text) => h(`span.badge.${tone}`, null, text);
export const notice = (tone, text) => h(`p.notice.${tone}`, null, withCode(sentence(text)));
export const field = (label, control) => h("label.field", null, h("span", null, label), control);

/** The node's messages, like ours, put commands and names in backticks. */
function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 1 ? h("code", null, part) : part));
}

export function card(title, actions, ...children) {
  const header = title && h("header.row.spread", null, h("h2", null, title), row(actions));
  return h("section.card", null, header, children);
}

/** Each is a label, a value and perhaps a tone. */
export function tiles(...all) {
  const tile = ([label, value, tone = ""]) => h("div.card.tile", null, faint(label), h(`strong.${tone}`, null, value));
  return h("div.tiles", null, all.map(tile));
}

/** Each is a term and its value, and is left out if it has none. */
export function facts(all) {
  const given = all.filter(([, value]) => value != null);
  return h(
    "dl",
    null,
    given.map(([term, value]) => [h("dt", null, term), h("dd", null, value)]),
  );
}

/** A column is its heading, a function that gives its cell, and perhaps classes. */
export function table(items, columns, ifEmpty) {
  if (items.length === 0) {
    return h("div.scroll", null, h("p.empty", null, withCode(ifEmpty)));
  }
  const head = h(
    "tr",
    null,
    columns.map(([heading, , classes = ""]) => h(`th.${classes}`, { scope: "col" }, heading)),
  );
  const body = h(
    "tbody",
    null,
    items.map((item) => tableRow(item, columns)),
  );
  return h("div.scroll", null, h("table", null, h("thead", null, head), body));
}

export function tableRow(item, columns) {
  return h(
    "tr",
    null,
    columns.map(([, cell, classes = ""]) => withTitle(h(`td.${classes}`, null, cell(item)))),
  );
}

/** What may be cut short can be read whole under the pointer. */
function withTitle(cell) {
  return cell.classList.contains("clip") ? Object.assign(cell, { title: cell.textContent }) : cell;
}

/** `start` and `length` are fractions of its width. */
export function track(tone, length, start = 0) {
  const style = { left: `${start * 100}%`, width: `${Math.min(length, 1 - start) * 100}%` };
  return h(`div.track.${tone}`, { "aria-hidden": "true" }, length > 0 && h("span", { style }));
}

export function gauge(fraction, tone = "series-0") {
  return row(track(tone, fraction), h("span.amount", null, percent(fraction)));
}

/** An option is a value and its label. */
export function select(attributes, options, chosen) {
  const option = ([value, label = value]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, options.map(option));
}
