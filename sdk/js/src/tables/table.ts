import * as raw from "gale:platform/tables@1.0.0";

import { type Bytes, checkCallSize, toBytes } from "../bytes.js";
import { GaleError, guarded } from "../errors.js";
import { integer, largeCount, maybe } from "../numbers.js";
import { Change, valuesIn } from "./change.js";
import type { Filter } from "./filter.js";
import { Row, type Rows, successor, toColumn, toSpans } from "./row.js";
import { type Family, familyFromHost, familyToHost, type Group, type Rule, ruleToHost } from "./schema.js";

const host = guarded(raw);

export interface Scan extends Rows {
  filter?: Filter;
  reversed?: boolean;
  limit?: number;
  /** The last key of an earlier page. */
  after?: Bytes;
}

export class Table {
  readonly name: string;

  constructor(name: string) {
    this.name = name;
  }

  get(key: Bytes, filter?: Filter): Row | undefined {
    return [...this.scan({ keys: [key], filter })][0];
  }

  /** It fetches about 1 MiB at a time. */
  *scan(scan: Scan = {}): Generator<Row> {
    const query: raw.Query = {
      ranges: toSpans(scan),
      filter: scan.filter?.steps ?? [],
      isReversed: scan.reversed ?? false,
      rowsMax: maybe(scan.limit, largeCount),
      place: maybe(scan.after, scan.reversed ? toBytes : successor),
    };
    while (query.ranges.length > 0 && query.rowsMax !== 0n) {
      const { rows, next } = host.read(this.name, query);
      for (const row of rows) yield new Row(row);
      if (next === undefined) return;
      query.place = next;
      query.rowsMax = maybe(query.rowsMax, (left) => left - BigInt(rows.length));
    }
  }

  write(key: Bytes, change: Change): void {
    const [failure] = this.writeEach([[key, change]]);
    if (failure !== undefined) throw failure;
  }

  /** Each is atomic, and one that fails does not stop the others. Gives the error of each, if it had one. */
  writeEach(changes: [Bytes, Change][]): (GaleError | undefined)[] {
    checkCallSize(changes.flatMap(([, change]) => valuesIn(change)));
    const outcomes = host.write(
      this.name,
      changes.map(([key, { mutations }]) => ({ key: toBytes(key), mutations })),
    );
    return outcomes.map((outcome) =>
      outcome.tag === "err" ? new GaleError(outcome.val.code, outcome.val.message) : undefined,
    );
  }

  /** Applies one of two changes, by whether the predicate passes any cell of the row, and says which. */
  writeIf(key: Bytes, predicate: Filter, ifSo: Change, otherwise = new Change()): boolean {
    checkCallSize([ifSo, otherwise].flatMap(valuesIn));
    return host.writeIf(this.name, toBytes(key), predicate.steps, ifSo.mutations, otherwise.mutations);
  }

  /** Adds to a big-endian 64-bit counter, which is zero if there is none, and gives its new value. */
  increment(key: Bytes, family: string, qualifier: Bytes, by: number | bigint = 1): bigint {
    const row = host.modify(this.name, toBytes(key), [
      { tag: "increment", val: [toColumn(family, qualifier), integer(by)] },
    ]);
    return new Row(row).integer(family, qualifier) ?? 0n;
  }

  /** Gives a row with the new version. */
  append(key: Bytes, family: string, qualifier: Bytes, value: Bytes): Row {
    return new Row(
      host.modify(this.name, toBytes(key), [{ tag: "append", val: [toColumn(family, qualifier), toBytes(value)] }]),
    );
  }

  /** It is not atomic. After an error, calling it again finishes the work. All rows are `{ prefix: "" }`. */
  deleteRows(rows: Rows & ({ prefix: Bytes } | Required<Pick<Rows, "keys">> | Required<Pick<Rows, "ranges">>)): void {
    for (const span of toSpans({ ...rows, keys: rows.keys ?? [] })) host.deleteRows(this.name, span);
  }

  /** Keys that divide the table into parts of about one size. The last has none, and is the table's end. */
  samples(): { key?: Uint8Array; offsetBytes: number }[] {
    return host.samples(this.name).map((sample) => ({ ...sample, offsetBytes: Number(sample.offsetBytes) }));
  }

  /** Gives false if it exists. Without `microseconds`, timestamps are whole milliseconds. */
  createIfAbsent(
    families: Record<string, Family>,
    options: { microseconds?: boolean; splitAt?: Bytes[] } = {},
  ): boolean {
    const listed = Object.entries(families).map(([name, family]) => familyToHost(name, family));
    try {
      host.create(
        this.name,
        { families: listed, hasMicroseconds: options.microseconds ?? false },
        (options.splitAt ?? []).map(toBytes),
      );
      return true;
    } catch (error) {
      if (error instanceof GaleError && error.code === "already-exists") return false;
      throw error;
    }
  }

  families(): Record<string, Family> {
    return Object.fromEntries(host.describe(this.name).families.map((family) => [family.name, familyFromHost(family)]));
  }

  addFamily(name: string, family: Family = {}): void {
    host.alter(this.name, [{ tag: "add-family", val: familyToHost(name, family) }]);
  }

  setRule(family: string, rule: Rule | undefined): void {
    host.alter(this.name, [{ tag: "set-rule", val: [family, ruleToHost(rule)] }]);
  }

  setGroup(family: string, group: Group): void {
    host.alter(this.name, [{ tag: "set-group", val: [family, group] }]);
  }

  dropFamily(name: string): void {
    host.alter(this.name, [{ tag: "drop-family", val: name }]);
  }

  /** With all its rows, for good. */
  deleteTable(): void {
    host.delete(this.name);
  }
}

export function names(): string[] {
  return host.names();
}
