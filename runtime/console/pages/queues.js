import { button, confirmed } from "../actions.js";
import { call, get, path } from "../api.js";
import { count, short, time } from "../format.js";
import { live } from "../live.js";
import { badge, card, link, mono, row, table } from "../parts.js";
import { pauseNotice } from "./pauses.js";

const TASKS_SHOWN = 100;

export async function queues(context) {
  const { base, href, item, may, redraw, signal } = context;
  const change = (queue, body) => call("POST", base + path`/queues/${queue}`, body).then(redraw);
  const actions = ({ name, is_paused, failed }) =>
    row(
      button(is_paused ? "Resume" : "Pause", () => change(name, { action: is_paused ? "resume" : "pause" })),
      failed > 0 && button("Retry failed", () => change(name, { action: "retry" })),
      confirmed("Purge", `Purge ${name}?`, "All of its tasks are deleted for good.", () =>
        change(name, { action: "purge", only_failed: false }),
      ),
    );
  const columns = [
    ["Queue", ({ name }) => (may("owner") ? link(href("queues", name), name) : name)],
    ["Mode", (it) => it.mode ?? "Not in queue.yaml"],
    [
      "State",
      (it) =>
        it.is_paused || !it.mode || it.rate_per_second === 0 ? badge("warn", "paused") : badge("good", "running"),
    ],
    ["A second", (it) => short(it.rate_per_second), "number"],
    ["Waiting", (it) => count(it.waiting), "number"],
    ["Failed", (it) => count(it.failed), "number"],
    ["First due", (it) => time(it.first_due), "tight"],
    ["", (it) => may("owner") && actions(it), "tight"],
  ];
  const draw = async () => [
    card(null, null, table(await get(`${base}/queues`), columns)),
    item && (await tasks(base, item, change)),
  ];
  return [pauseNotice(context, ["queues"]), await live(signal, 3000, draw)];
}

async function tasks(base, queue, change) {
  const actions = ({ name }) =>
    row(
      button("Run now", () => change(queue, { action: "retry", task: name })),
      confirmed("Delete", `Delete the task ${name}?`, "It is deleted for good.", () =>
        change(queue, { action: "delete", tasks: [name] }),
      ),
    );
  const columns = [
    ["Task", (it) => mono(it.name), "clip.narrow"],
    ["State", (it) => badge(it.state === "failed" ? "bad" : "faint", it.state)],
    ["Request", (it) => (it.path ? `${it.method} ${it.path}` : it.tag), "clip.narrow"],
    ["Payload", (it) => mono(it.payload), "clip.narrow"],
    ["Attempts", (it) => count(it.attempts), "number"],
    ["Last answer", (it) => it.last_answer, "clip.narrow"],
    ["Due or failed", (it) => time(it.at), "tight"],
    ["", actions, "tight.pinned"],
  ];
  const all = await get(base + path`/queues/${queue}/tasks`, { limit: TASKS_SHOWN });
  return card(`The first tasks of ${queue}`, null, table(all, columns, "The queue is empty."));
}
