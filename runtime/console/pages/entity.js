// Creates, edits and deletes one entity.

import { ask, button, toast } from "../actions.js";
import { call, callDatastore } from "../api.js";
import { h } from "../dom.js";
import { field, select } from "../parts.js";
import { TYPES, fromText, spellKey, toText, typeOf } from "./values.js";

/** It is read afresh, since the query may have given only a part of it. */
export async function editEntity(context, key) {
  const [found] = (await callDatastore(context.app.id, "lookup", { keys: [key] })).found ?? [];
  if (!found) {
    throw new Error("the entity has been deleted");
  }
  const editor = propertiesEditor(found.entity.properties ?? {});
  const work = () =>
    commit(context, { update: { key, properties: editor.read() }, baseVersion: found.version }, "Saved");
  ask({ title: spellKey(key), verb: "Save", isWide: true, work }, editor.element);
}

export function createEntity(context, kind) {
  const editor = propertiesEditor({});
  const work = ({ kind, name }) => {
    const key = { partitionId: { namespaceId: context.query.namespace }, path: [name ? { kind, name } : { kind }] };
    return commit(context, { insert: { key, properties: editor.read() } }, "Created");
  };
  const key = h(
    "div.row.fields",
    null,
    field("Kind", h("input", { name: "kind", value: kind, required: true })),
    field("Name, or none for a new id", h("input", { name: "name" })),
  );
  ask({ title: "New entity", verb: "Create", isWide: true, work }, key, editor.element);
}

export const deleteEntity = (context, key) => commit(context, { delete: key }, "Deleted");

async function commit({ base, redraw }, mutation, done) {
  const { mutationResults } = await call("POST", `${base}/datastore/commit`, {
    mode: "NON_TRANSACTIONAL",
    mutations: [mutation],
  });
  if (mutationResults[0].conflictDetected) {
    throw new Error("the entity has changed since it was opened, so nothing was saved; open it again");
  }
  toast("good", `${done} the entity`);
  await redraw();
}

function propertiesEditor(properties) {
  const [lines, list] = [new Set(), h("div.stack")];
  const add = (name, value) => {
    const line = propertyLine(name, value, () => lines.delete(line));
    lines.add(line);
    list.append(line.element);
    return line;
  };
  Object.keys(properties)
    .sort()
    .forEach((name) => add(name, properties[name]));
  const read = () => {
    const entries = [...lines].map((line) => line.read());
    if (new Set(entries.map(([name]) => name)).size < entries.length) {
      throw new Error("two properties have the same name");
    }
    return Object.fromEntries(entries);
  };
  const addNew = () => add("", { stringValue: "" }).element.firstChild.focus();
  return { read, element: [list, h("div", null, button("Add a property", addNew))] };
}

function propertyLine(name, original, forget) {
  const nameInput = h("input", { value: name, required: true, "aria-label": "Name" });
  const type = select({ "aria-label": `Type of ${name}` }, TYPES, typeOf(original));
  const text = h(
    "textarea",
    { rows: Math.min(6, toText(original).split("\n").length), "aria-label": `Value of ${name}` },
    toText(original),
  );
  const isIndexed = h("input", { type: "checkbox", checked: !original.excludeFromIndexes });
  const remove = button("Remove", () => {
    forget();
    element.remove();
  });
  // Each element of a list says so for itself.
  const indexing = h("label", null, isIndexed, " Indexed");
  type.onchange = () => (indexing.style.visibility = type.value === "arrayValue" ? "hidden" : "");
  type.onchange();
  const element = h("div.property", null, nameInput, type, text, indexing, remove);
  // A field changes some text by holding it, such as its line ends, so what is untouched is sent as it came.
  const [shownName, shownText] = [nameInput.value, text.value];
  const read = () => {
    const isSameType = type.value === typeOf(original);
    try {
      const value = isSameType && text.value === shownText ? original : fromText(type.value, text.value);
      const excludeFromIndexes = !isIndexed.checked && type.value !== "arrayValue";
      return [
        nameInput.value === shownName ? name : nameInput.value,
        { ...(isSameType && original), ...value, excludeFromIndexes },
      ];
    } catch (error) {
      throw new Error(`the value of ${nameInput.value} cannot be read: ${error.message}`, { cause: error });
    }
  };
  return { element, read };
}
