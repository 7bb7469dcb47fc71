import { button, toast } from "../actions.js";
import { call, get } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { live } from "../live.js";
import { badge, card, faint, mono, row, table } from "../parts.js";
import { pauseNotice } from "./pauses.js";

const toneOf = ({ status }) => (status >= 200 && status < 300 ? "good" : "bad");

export async function cron(context) {
  const { base, may, redraw, signal } = context;
  const run = async ({ id, url }) => {
    const outcome = await call("POST", `${base}/cron/run`, { id });
    toast(toneOf(outcome), `${url} answered ${outcome.answer}`);
    await redraw();
  };
  const columns = [
    ["Job", (it) => [mono(it.url), h("div.faint", null, it.description)]],
    ["Schedule", (it) => [it.schedule, faint(` ${it.timezone}`)]],
    [
      "Last run",
      ({ last_run }) =>
        last_run ? row(time(last_run.began), badge(toneOf(last_run), last_run.answer)) : faint("Never"),
      "tight",
    ],
    [
      "Next run",
      (it) =>
        it.is_running ? badge("series-0", "running") : it.is_paused ? badge("warn", "paused") : time(it.next_run),
      "tight",
    ],
    ["", (it) => may("owner") && button("Run now", () => run(it)), "tight"],
  ];
  const none = "The app has no cron jobs. Deploying a cron.yaml adds them.";
  return [
    pauseNotice(context, ["cron"]),
    await live(signal, 3000, async () => card(null, null, table(await get(`${base}/cron`), columns, none))),
  ];
}
