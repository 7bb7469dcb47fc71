import { button, confirmed } from "../actions.js";
import { call, download, get, path } from "../api.js";
import { h } from "../dom.js";
import { bytes, time } from "../format.js";
import { card, faint, link, mono, row, table } from "../parts.js";

const PAGE = 100;

export async function blobs({ base, href, query, redraw }) {
  const all = await get(`${base}/blobs`, { after: query.after, limit: PAGE });
  const actions = ({ key, filename }) => {
    const place = base + path`/blobs/${key}`;
    return row(
      button("Download", () => download(place, filename ?? key)),
      confirmed("Delete", `Delete ${filename ?? key}?`, "The blob is deleted for good.", () =>
        call("DELETE", place).then(redraw),
      ),
    );
  };
  const columns = [
    ["Name", (it) => it.filename ?? faint("None"), "clip"],
    ["Key", (it) => mono(it.key), "clip"],
    ["Type", (it) => it.content_type, "clip"],
    ["Size", (it) => bytes(it.size_bytes), "number"],
    ["Created", (it) => time(it.created), "tight"],
    ["", actions, "tight"],
  ];
  return [
    card(null, null, table(all, columns, query.after ? "There are no more." : "The app has no blobs.")),
    all.length === PAGE && h("div", null, link(href("blobs", null, { after: all.at(-1).key }), "Newer blobs")),
  ];
}
