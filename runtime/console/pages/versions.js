import { ask, button, confirmed, toast } from "../actions.js";
import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { card, faint, field, gauge, notice, outLink, row, select, table } from "../parts.js";

const WAYS = [
  ["random", "At random"],
  ["cookie", "By cookie"],
  ["ip", "By IP address"],
];

export async function versions(context) {
  const all = await get(`${context.base}/versions`);
  const cards = context.app.services.map((service) =>
    serviceCard(
      context,
      service,
      all.filter((it) => it.service === service.name),
    ),
  );
  return cards.length > 0 ? cards : notice("faint", "the app has no version. `gale deploy` adds one.");
}

function serviceCard({ base, may, redraw }, service, versions) {
  const place = base + path`/services/${service.name}`;
  const report = ({ withdrawn, warnings }) => {
    const news = [...warnings, ...withdrawn.map((name) => `the app has no ${name} now`)];
    toast(news.length > 0 ? "warn" : "good", ["The traffic has moved", ...news].join("; "));
    return redraw();
  };
  const move = (change) => call("PUT", `${place}/traffic`, change).then(report);
  const actionsOn = ({ version, traffic }) => {
    const promote = () => move({ shares: { [version]: 1 } });
    const remove = () => call("DELETE", place + path`/versions/${version}`).then(redraw);
    return row(
      traffic < 1 &&
        confirmed(
          "Promote",
          `Promote ${version}?`,
          "It gets all of the traffic once it has passed a health check.",
          promote,
          "",
        ),
      traffic === 0 && confirmed("Delete", `Delete ${version}?`, "Its code and files are deleted for good.", remove),
    );
  };
  const columns = [
    ["Version", (it) => h("strong", null, it.version)],
    ["Traffic", (it) => gauge(it.traffic)],
    ["Deployed", (it) => time(it.deployed), "tight"],
    ["Its own address", (it) => outLink(it.url), "clip"],
    ["", (it) => may("deployer") && actionsOn(it), "tight"],
  ];
  const rollBack = () => call("POST", `${place}/rollback`).then(report);
  const actions = [
    Object.keys(service.shares).length > 1 &&
      faint(`Split ${WAYS.find(([way]) => way === service.split_by)[1].replace(/^./, (it) => it.toLowerCase())}`),
    may("deployer") &&
      versions.length > 1 && [
        button("Split traffic", () => askForSplit(service, versions, move)),
        confirmed(
          "Roll back",
          `Roll ${service.name} back?`,
          "The traffic goes where it went before its last change, and cron, queues and dispatch rules go with it.",
          rollBack,
          "",
        ),
      ],
  ];
  return card(`Service ${service.name}`, actions, table(versions, columns));
}

function askForSplit(service, versions, move) {
  const input = ({ traffic }) =>
    h("input", { type: "number", min: 0, max: 100, step: 0.1, value: Math.round(traffic * 1000) / 10 });
  const inputs = versions.map((it) => [it.version, input(it)]);
  const work = ({ by }) =>
    move({ split_by: by, shares: Object.fromEntries(inputs.map(([name, { value }]) => [name, value / 100])) });
  ask(
    { title: `Split the traffic of ${service.name}`, verb: "Split", work },
    inputs.map(([name, control]) => h("label.row.spread", null, name, row(control, "%"))),
    field("A request finds its version", select({ name: "by" }, WAYS, service.split_by)),
  );
}
