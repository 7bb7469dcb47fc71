// Datastore's keys and values, in the JSON of Google's API, as text and back.

/** By the name of the field that holds it. The rest are edited as JSON. */
const SIMPLE = {
  stringValue: { label: "Text", parse: (text) => text },
  integerValue: { label: "Integer", parse: (text) => expect(text.trim(), /^-?\d+$/, "a whole number") },
  doubleValue: {
    label: "Number",
    parse: (text) => expect(text.trim(), /^-?(\d+\.?\d*(e[+-]?\d+)?|Infinity|NaN)$/i, "a number"),
  },
  booleanValue: {
    label: "Boolean",
    parse: (text) => expect(text.trim(), /^(true|false)$/, "true or false") === "true",
  },
  timestampValue: {
    label: "Time",
    parse: (text) => expect(text.trim(), /^\d{4}-\d\d-\d\dT/, "a time such as 2030-01-31T14:00:00Z"),
  },
  blobValue: { label: "Base64", parse: (text) => text.trim() },
  nullValue: { label: "Null", parse: () => null },
};
const NESTED = { arrayValue: "List", entityValue: "Entity", keyValue: "Key", geoPointValue: "Place" };

export const TYPES = [...Object.entries(SIMPLE).map(([type, { label }]) => [type, label]), ...Object.entries(NESTED)];
export const typeOf = (value) => TYPES.find(([type]) => type in value)?.[0] ?? "nullValue";

export function toText(value) {
  const type = typeOf(value);
  return type in NESTED ? JSON.stringify(value[type]) : type === "nullValue" ? "" : String(value[type]);
}

export const fromText = (type, text) => ({ [type]: type in NESTED ? JSON.parse(text) : SIMPLE[type].parse(text) });

export function spellKey({ path }) {
  return path.map(({ kind, id, name }) => `${kind}(${id ?? JSON.stringify(name)})`).join(" / ");
}

export function spellValue(value) {
  const { arrayValue, entityValue, keyValue, geoPointValue, blobValue } = value;
  if (arrayValue) {
    return `[${(arrayValue.values ?? []).map(spellValue).join(", ")}]`;
  } else if (entityValue) {
    return `{${Object.entries(entityValue.properties ?? {})
      .map(([name, inner]) => `${name}: ${spellValue(inner)}`)
      .join(", ")}}`;
  } else if (geoPointValue) {
    return `${geoPointValue.latitude ?? 0}, ${geoPointValue.longitude ?? 0}`;
  } else if (blobValue != null) {
    return `${Math.floor((blobValue.replace(/=+$/, "").length * 3) / 4)} bytes`;
  }
  return keyValue ? spellKey(keyValue) : typeOf(value) === "nullValue" ? "null" : toText(value);
}

function expect(text, form, what) {
  if (!form.test(text)) {
    throw new Error(`it is not ${what}`);
  }
  return text;
}
