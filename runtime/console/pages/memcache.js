import { ask, button, confirmed, form, submit } from "../actions.js";
import { call, get, withQuery } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, duration, percent } from "../format.js";
import { live } from "../live.js";
import { card, facts, faint, field, padded, row, tiles } from "../parts.js";

export async function memcache(context) {
  const { base, may, query, redraw, setQuery, signal } = context;
  const figures = await live(signal, 3000, async () => {
    const stats = await get(`${base}/memcache`);
    return tiles(
      ["Items", count(stats.items)],
      ["Size", bytes(stats.bytes)],
      ["Hit ratio", percent(stats.hits / (stats.hits + stats.misses))],
      ["Hits", count(stats.hits)],
      ["Misses", count(stats.misses)],
      ["Longest unused", duration(stats.oldest_item_age_seconds * 1000)],
    );
  });
  if (!may("owner")) {
    return figures;
  }
  const flush = confirmed("Flush", "Flush memcache?", "Every item of the app is dropped.", () =>
    call("DELETE", `${base}/memcache`).then(redraw),
  );
  const lookUp = form(
    "row.fields",
    setQuery,
    field("Key", h("input.mono", { name: "key", value: query.key, required: true, size: 40 })),
    field("Namespace", h("input.mono", { name: "namespace", value: query.namespace })),
    submit("Look up"),
  );
  return [figures, card("Find an item", flush, padded(lookUp, query.key && (await itemView(context))))];
}

async function itemView({ base, query: { key, namespace }, redraw }) {
  const place = withQuery(`${base}/memcache/item`, { key, namespace });
  const item = await call("GET", place).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
  const work = (values) => call("PUT", place, values).then(redraw);
  const set = () =>
    ask(
      { title: `Set ${key}`, verb: "Set", work },
      field("Value, as text", h("textarea", { name: "text", rows: 5 }, item?.text)),
    );
  if (!item) {
    return row(faint("There is no such item."), button("Set it", set));
  }
  return [
    facts([
      ["Size", bytes(item.size_bytes)],
      ["Flags", item.flags],
      [item.text == null ? "Base64" : "Value", h("pre", null, item.text ?? item.base64)],
    ]),
    row(
      button("Replace", set),
      button("Delete", () => call("DELETE", place).then(redraw), "danger"),
    ),
  ];
}
