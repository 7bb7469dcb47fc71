import { get } from "../api.js";
import { bytes, count, short } from "../format.js";
import { live } from "../live.js";
import { badge, card, faint, gauge, mono, notice, row, table, tiles } from "../parts.js";

const TONES = { serving: "good", draining: "warn", drained: "faint", silent: "bad" };
const TABLETS_SHOWN_MAX = 500;

export function cluster({ signal }) {
  return live(signal, 5000, async () => {
    const [status, tablets] = await Promise.all([get("cluster"), get("cluster/tablets")]);
    const lacking = status.under_replicated_chunks;
    return [
      status.warnings.map((warning) => notice("warn", warning)),
      tiles(
        ["Nodes", count(status.nodes.length)],
        ["Tablets", count(tablets.length)],
        ["Chunks", count(status.chunks)],
        ["With too few copies", count(lacking), lacking === 0 ? "good" : "bad"],
        ["In the bucket", count(status.chunks_in_bucket)],
      ),
      nodesCard(status),
      tabletsCard(tablets),
    ];
  });
}

function nodesCard({ nodes, leader }) {
  const columns = [
    ["Node", (it) => row(mono(it.address), it.address === leader && badge("series-0", "leader"))],
    ["State", (it) => badge(TONES[it.state], it.state)],
    ["Rack", (it) => it.rack],
    ["Tablets", (it) => count(it.tablets), "number"],
    ["Chunks", (it) => count(it.chunks), "number"],
    ["Used", (it) => bytes(it.used_bytes), "number"],
    ["Free", (it) => bytes(it.free_bytes), "number"],
    [
      "Disk",
      (it) =>
        it.used_bytes != null && gauge(Math.round((1000 * it.used_bytes) / (it.used_bytes + it.free_bytes)) / 1000),
    ],
  ];
  return card("Nodes", null, table(nodes, columns, "No node answers."));
}

function tabletsCard(tablets) {
  const columns = [
    ["Table", (it) => mono(it.table), "clip"],
    ["Of", (it) => it.app ?? faint("Gale")],
    ["Node", (it) => mono(it.node)],
    ["On disk", (it) => bytes(it.size_bytes), "number"],
    ["Calls a second", (it) => short(Math.round(it.calls_per_second * 10) / 10), "number"],
  ];
  const cut = tablets.length > TABLETS_SHOWN_MAX && faint(`The first ${TABLETS_SHOWN_MAX}`);
  return card("Tablets", cut, table(tablets.slice(0, TABLETS_SHOWN_MAX), columns, "No tablet server answers."));
}
