import { ask, button, confirmed } from "../actions.js";
import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, duration, time } from "../format.js";
import { badge, card, faint, field, gauge, mono, table } from "../parts.js";

const RESOURCES = {
  storage: ["Storage", bytes],
  cpu: ["CPU time today", duration],
  memory: ["Memory on a node", bytes],
  mail: ["Mail recipients today", count],
  logs: ["Logs today", bytes],
};

export async function settings(context) {
  const { app, base, may } = context;
  const [quotas, secrets] = await Promise.all([get(`${base}/quotas`), may("owner") && get(`${base}/secrets`)]);
  const domains = table(
    app.domains,
    [["Host name", mono]],
    "The app has no domain of its own. `gale domains add` adds one.",
  );
  return [
    quotasCard(quotas),
    secrets && secretsCard(context, secrets),
    h("div.columns", null, workCard(context), card("Domains", null, domains)),
  ];
}

function quotasCard(quotas) {
  const spell = (resource, amount) => RESOURCES[resource][1](amount);
  const columns = [
    ["Resource", ({ resource }) => RESOURCES[resource][0]],
    ["Used", ({ resource, used }) => spell(resource, used), "number"],
    ["Limit", ({ resource, limit }) => (limit == null ? faint("None") : spell(resource, limit)), "number"],
    ["", ({ used, limit }) => limit != null && gauge(limit > 0 ? used / limit : 1, used >= limit ? "bad" : "series-0")],
  ];
  return card("Quotas", faint("A day ends at midnight UTC"), table(quotas, columns));
}

function secretsCard({ base, redraw }, secrets) {
  const place = (name) => base + path`/secrets/${name}`;
  const set = (known) =>
    ask(
      {
        title: "Set a secret",
        verb: "Set",
        work: ({ name, value }) => call("PUT", place(name), { value }).then(redraw),
      },
      field("Name", h("input.mono", { name: "name", value: known, required: true, pattern: "[A-Za-z_]\\w*" })),
      field(
        "Value, which is never shown again",
        h("textarea", { name: "value", required: true, autocomplete: "off", spellcheck: "false" }),
      ),
    );
  const remove = (name) => call("DELETE", place(name)).then(redraw);
  const columns = [
    ["Name", ({ name }) => mono(name)],
    ["Changed", ({ changed }) => time(changed), "tight"],
    ["", ({ name }) => button("Replace", () => set(name)), "tight"],
    [
      "",
      ({ name }) => confirmed("Delete", `Delete ${name}?`, "Requests from now on do not see it.", () => remove(name)),
      "tight",
    ],
  ];
  return card(
    "Secrets",
    button("Add a secret", () => set()),
    table(secrets, columns, "The app has no secrets."),
  );
}

function workCard({ app, base, may, redraw }) {
  const toggle = (kind, isPaused) => call("PATCH", `${base}/pauses`, { [kind]: !isPaused }).then(redraw);
  const columns = [
    ["Work", ([kind]) => kind],
    ["State", ([, isPaused]) => (isPaused ? badge("warn", "paused") : badge("good", "running"))],
    [
      "",
      ([kind, isPaused]) => may("owner") && button(isPaused ? "Resume" : "Pause", () => toggle(kind, isPaused)),
      "tight",
    ],
  ];
  return card("Background work", null, table(Object.entries(app.paused), columns));
}
