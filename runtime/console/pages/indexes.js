import { get } from "../api.js";
import { live } from "../live.js";
import { badge, card, gauge, mono, table } from "../parts.js";

const TONES = { ready: "good", building: "warn", failed: "bad", deleting: "faint" };

export function indexes({ base, signal }) {
  const order = ({ name, direction }) => `${name} ${direction === "desc" ? "↓" : "↑"}`;
  const columns = [
    ["Kind", (it) => it.kind],
    ["Properties", (it) => mono(it.properties.map(order).join(", "))],
    ["Ancestor", (it) => (it.ancestor ? "Yes" : "No")],
    ["State", (it) => badge(TONES[it.state], it.state), "tight"],
    ["", (it) => it.cause ?? (it.state === "building" && gauge(it.done / (it.total || 1)))],
  ];
  const none = "The app has no composite indexes. Deploying an index.yaml adds them.";
  return live(signal, 3000, async () => card(null, null, table(await get(`${base}/indexes`), columns, none)));
}
