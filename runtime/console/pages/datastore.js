import { button, confirmed, form, submit } from "../actions.js";
import { callDatastore } from "../api.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { card, facts, faint, field, link, mono, notice, padded, row, table } from "../parts.js";
import { createEntity, deleteEntity, editEntity } from "./entity.js";
import { spellKey, spellValue } from "./values.js";

const PAGE = 50;
const COLUMNS_MAX = 30;
const CELL_CHARS_MAX = 200;
const AGGREGATION = /^\s*(AGGREGATE\b|SELECT\s+(COUNT|COUNT_UP_TO|SUM|AVG)\s*\()/i;

export async function datastore(context) {
  const {
    app,
    href,
    query: { namespace, gql: typed },
    setQuery,
  } = context;
  const run = (method, request) =>
    callDatastore(app.id, method, { partitionId: { namespaceId: namespace }, ...request });
  const listed = await run("runQuery", asGql("SELECT __key__ FROM __kind__"));
  const kinds = (listed.batch.entityResults ?? []).map(({ entity }) => entity.key.path[0].name);
  const gql = typed ?? (kinds.length > 0 ? allOf(kinds[0]) : "");
  const onkeydown = (event) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form.requestSubmit();
  const editor = form(
    "stack",
    setQuery,
    field("GQL. Ctrl+Enter runs it", h("textarea", { name: "gql", rows: 2, spellcheck: "false", onkeydown }, gql)),
    h(
      "div.row.spread",
      null,
      row(
        faint("Kinds:"),
        kinds.map((kind) => link(href("datastore", null, { namespace, gql: allOf(kind) }), kind)),
        kinds.length === 0 && faint("none"),
      ),
      row(
        h("input", { name: "namespace", value: namespace, placeholder: "Namespace", "aria-label": "Namespace" }),
        submit("Run"),
      ),
    ),
  );
  const results = AGGREGATION.test(gql) ? aggregates(run, gql) : entities(context, run, gql);
  return [card(null, null, padded(editor)), await results.catch((error) => notice("bad", error.message))];
}

const asGql = (queryString) => ({ gqlQuery: { queryString, allowLiterals: true } });
const allOf = (kind) => `SELECT * FROM \`${kind.replaceAll("`", "``")}\``;

async function aggregates(run, gql) {
  const [{ aggregateProperties }] = (await run("runAggregationQuery", asGql(gql))).batch.aggregationResults;
  return card(
    "Result",
    null,
    padded(facts(Object.entries(aggregateProperties).map(([name, value]) => [name, spellValue(value)]))),
  );
}

async function entities(context, run, gql) {
  let { batch, query } = gql ? await run("runQuery", asGql(gql)) : { batch: {} };
  const [found, contents] = [[], h("div.stack")];
  let shown = 0;
  const take = () => found.push(...(batch.entityResults ?? []).map(({ entity }) => entity));
  const isUnfinished = () => batch.moreResults === "NOT_FINISHED";
  const showMore = async () => {
    shown += PAGE;
    while (found.length < shown && isUnfinished()) {
      const limit = query.limit == null ? undefined : query.limit - (batch.entityResults?.length ?? 0);
      query = {
        ...query,
        startCursor: batch.endCursor,
        limit,
        offset: (query.offset ?? 0) - (batch.skippedResults ?? 0),
      };
      ({ batch } = await run("runQuery", { query }));
      take();
    }
    const [visible, create] = [
      found.slice(0, shown),
      button("New entity", () => createEntity(context, query?.kind?.[0]?.name)),
    ];
    more.hidden = found.length <= shown && !isUnfinished();
    const title = `Entities: ${count(visible.length)}${more.hidden ? "" : " and more"}`;
    fill(contents, card(title, create, table(visible, columnsOf(context, visible), "No entity matches.")));
  };
  const more = button("Show more", showMore);
  take();
  await showMore();
  return [contents, h("div", null, more)];
}

function columnsOf(context, all) {
  const names = [...new Set(all.flatMap(({ properties }) => Object.keys(properties ?? {})))]
    .sort()
    .slice(0, COLUMNS_MAX);
  const cell =
    (name) =>
    ({ properties = {} }) =>
      Object.hasOwn(properties, name) && spellValue(properties[name]).slice(0, CELL_CHARS_MAX);
  const actions = ({ key }) =>
    row(
      button("Edit", () => editEntity(context, key)),
      confirmed("Delete", `Delete ${spellKey(key)}?`, "The entity is deleted for good.", () =>
        deleteEntity(context, key),
      ),
    );
  return [
    ["Key", ({ key }) => mono(spellKey(key)), "clip"],
    ...names.map((name) => [name, cell(name), "clip"]),
    ["", actions, "tight.pinned"],
  ];
}
