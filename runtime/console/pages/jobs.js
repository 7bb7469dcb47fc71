import { confirmed } from "../actions.js";
import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { count, duration, time } from "../format.js";
import { live } from "../live.js";
import { badge, card, facts, gauge, link, mono, notice, padded, table } from "../parts.js";

const TONES = { waiting: "faint", running: "series-0", done: "good", failed: "bad", cancelled: "warn" };
const PAGE = 100;
const stateOf = ({ state }) => badge(TONES[state], state);
const timeTaken = ({ started, ended }) => duration(new Date(ended ?? Date.now()) - new Date(started));

export const jobs = (context) => live(context.signal, 2000, () => (context.item ? detail(context) : list(context)));

async function list({ base, href, query }) {
  const columns = [
    ["Job", ({ id }) => link(href("jobs", id), mono(id)), "clip"],
    ["Name", (it) => it.name],
    ["State", stateOf, "tight"],
    ["Progress", (it) => gauge(it.progress, TONES[it.state])],
    ["Started", (it) => time(it.started), "tight"],
    ["Took", timeTaken, "number"],
  ];
  const all = await get(`${base}/jobs`, { after: query.after, limit: PAGE });
  return [
    card(null, null, table(all, columns, "The app has run no job. `gale job run` starts one.")),
    all.length === PAGE && h("div", null, link(href("jobs", null, { after: all.at(-1).id }), "More jobs")),
  ];
}

async function detail({ base, item, may, redraw }) {
  const place = base + path`/jobs/${item}`;
  const job = await get(place);
  const cancel = () => call("POST", `${place}/cancel`).then(redraw);
  const actions = [
    stateOf(job),
    may("owner") &&
      !job.ended &&
      confirmed("Cancel the job", `Cancel ${job.id}?`, "Its work so far is thrown away.", cancel),
  ];
  const about = facts([
    ["Stage", job.stage && `${job.stage.name}: ${count(job.stage.tasks_done)} of ${count(job.stage.tasks)} tasks`],
    ["Version", `${job.service}/${job.version}`],
    ["Started", time(job.started)],
    ["Took", timeTaken(job)],
    ["Tasks run again", `${job.reruns} after a failure, ${job.backups} for being slow`],
    ["Last setback", job.last_setback],
    ...Object.entries(job.params),
  ]);
  const nodes = [
    ["Node", (it) => it.address],
    ["Running", (it) => count(it.tasks_running), "number"],
    ["Done", (it) => count(it.tasks_done), "number"],
  ];
  const counters = [
    ["Counter", ([name]) => name],
    ["Value", ([, value]) => count(value), "number"],
  ];
  return [
    job.error && notice("bad", job.error),
    card(`${job.name} · ${job.id}`, actions, padded(gauge(job.progress, TONES[job.state]), about)),
    h(
      "div.columns",
      null,
      card("Tasks", null, table(job.nodes, nodes, "No task has run.")),
      card("Counters", null, table(Object.entries(job.counters), counters, "It has counted nothing.")),
    ),
  ];
}
