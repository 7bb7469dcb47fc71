import { get } from "../api.js";
import { h } from "../dom.js";
import { sentence, time } from "../format.js";
import { badge, card, faint, link, table } from "../parts.js";

const TONES = { done: "good", failed: "bad", denied: "warn", unknown: "faint" };
const PAGE = 100;

export async function audit({ base, href, query }) {
  const entries = await get(base ? `${base}/audit` : "audit", { before: query.before, limit: PAGE });
  const columns = [
    ["Time", (it) => faint(time(it.at)), "tight"],
    ["Who", (it) => it.who, "clip"],
    ["From", (it) => faint(it.from), "tight"],
    ["App", (it) => it.apps.join(", "), "clip"],
    ["What", (it) => [sentence(it.what), it.cause && h("pre.bad", null, it.cause)]],
    ["Outcome", (it) => badge(TONES[it.outcome], it.outcome), "tight"],
  ];
  return [
    card(null, null, table(entries, columns, "Nothing has been changed.")),
    entries.length >= PAGE && h("div", null, link(href("audit", null, { before: entries.at(-1).at }), "Older entries")),
  ];
}
