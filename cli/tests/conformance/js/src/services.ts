import { blobs, GaleError, images, mail, memcache, tables } from "gale";
import { Hono } from "hono";

import { codeOf } from "./errors.js";

const { Change, Filter } = tables;
export const READINGS = new tables.Table("readings");
const decoder = new TextDecoder();

function cache() {
  const [any, counters] = [memcache.cache<unknown>(), memcache.cache<number>()];
  const [missing, add] = [any.get("a") ?? null, [any.add("a", { n: [1] }), any.add("a", 2), any.get("a")]];
  const replace = [any.replace("b", 1), any.replace("a", 3), any.get("a")];
  const version = any.getVersioned("a")?.version ?? 0n;
  const seen = {
    missing,
    add,
    replace,
    swap: [...[4, 5].map((value) => any.compareAndSwap("a", value, version) === "stored"), any.get("a")],
    count: [counters.increment("n", 5), counters.increment("n", -9), counters.get("n")],
    "other namespace": memcache.cache("other").get("a") ?? null,
    delete: [any.delete("a", 60_000), any.add("a", 6)],
  };
  memcache.flush();
  return { ...seen, flushed: memcache.stats().items };
}

function table() {
  const keys = (scan?: tables.Scan) => Array.from(READINGS.scan(scan), (row) => row.keyText);
  READINGS.createIfAbsent({ air: { rule: { maxVersions: 3 } }, sum: { aggregate: "sum" } });
  const [early, late] = [new Date(1000), new Date(2000)];
  READINGS.write("roof#1", new Change().set("air", "c", "old", early).set("air", "c", "new", late));
  READINGS.writeEach(["roof#2", "yard#1", "yard#2"].map((key) => [key, new Change().set("air", "c", key)]));
  READINGS.write("roof#2", new Change().add("sum", "n", 2, early).add("sum", "n", 3, early));
  const filter = Filter.interleave(
    Filter.chain(Filter.family("air"), Filter.valueMatches("yard.*1")),
    Filter.family("sum"),
  );
  const seen = {
    versions: READINGS.get("roof#1")?.cells.map((cell) => [
      decoder.decode(cell.value),
      cell.timestamp.getTime() * 1000,
    ]),
    prefix: keys({ prefix: "roof#" }),
    reversed: keys({ reversed: true, limit: 2, after: "yard#2" }),
    filtered: keys({ filter }),
    sum: Number(READINGS.get("roof#2")?.integer("sum", "n")),
    counter: Number(READINGS.increment("yard#1", "air", "n", -7)),
    if: READINGS.writeIf("roof#1", Filter.value("old"), new Change().deleteRow()),
    "unknown family": codeOf(() => READINGS.write("x", new Change().set("sea", "c", "")))?.replace("-", " "),
  };
  READINGS.deleteRows({ prefix: "yard#2" });
  const scrap = new tables.Table("scrap");
  scrap.createIfAbsent({});
  scrap.deleteTable();
  return { ...seen, left: keys(), names: tables.names(), families: Object.keys(READINGS.families()) };
}

async function post(url: string) {
  const got = await fetch(url, { method: "POST", body: "ping", headers: { "x-a": "1" } });
  return [got.status, got.headers.get("X-B"), await got.text(), got.url];
}

async function blob() {
  const writer = new blobs.Writer({ contentType: "text/csv", filename: "large.csv" });
  for (let piece = 0; piece < 300; piece++) writer.write("0123456789".repeat(1000));
  const [large, small] = [writer.finish(), blobs.put("hello", { contentType: "text/plain" })];
  const seen = {
    large: [
      large.size,
      large.filename,
      large.contentType,
      (await new Response(blobs.stream(large.key)).bytes()).length,
    ],
    part: decoder.decode(blobs.get(large.key, { start: 2_000_003, end: 2_000_006 })),
    md5: small.md5,
    listed: Array.from(blobs.list(), (info) => info.size),
  };
  blobs.delete(large.key, small.key);
  return { ...seen, deleted: blobs.info(small.key) === undefined };
}

export default new Hono()
  .get("/memcache", () => Response.json(cache()))
  .get("/tables", () => Response.json(table()))
  .post("/mail", (c) => {
    const code = codeOf(() =>
      mail.send({
        to: { name: "Grün, Zoë", address: c.req.query("to") ?? "" },
        bcc: "Books <books@a.example>",
        subject: "Rechnung für Mai",
        text: "It is attached.",
        html: "<p>It is attached.</p>",
        attachments: [{ filename: "invoice.pdf", contents: "%PDF" }],
      }),
    );
    return c.json([code?.replace("-", " ") ?? mail.domain()]);
  })
  .get("/fetch", async (c) => {
    const describe = ({ cause }: Error) => [
      cause instanceof GaleError && cause.code === "not-allowed" ? "not allowed" : "failed",
    ];
    return Response.json(await Promise.all((c.req.query("url") ?? "").split(" ").map(post)).catch(describe));
  })
  .post("/images", async (c) => {
    const image = images.open(await c.req.arrayBuffer());
    if (codeOf(() => image.toPng()) === "bad-image") return c.json(["bad image"]);
    const { width, height, mediaType } = images.describe(image.rotate(90).resize(0, 32).toWebp());
    const canvas = images.composite(100, 50, [{ image, anchor: "bottom-right" }], 0x00ff00ff).toPng();
    return c.json([width, height, mediaType, Object.values(images.open(canvas).histogram()).map((each) => each[255])]);
  })
  .get("/blobs", async () => Response.json(await blob()))
  .get("/upload-url", (c) => c.json([blobs.uploadUrl("/uploaded", { maxBytesPerBlob: 1 << 20 })]))
  .post("/uploaded", async (c) => {
    const upload = await blobs.readUpload(c.req.raw).catch(() => undefined);
    const photo = upload?.files.find((file) => file.field === "photo");
    if (photo === undefined) return c.body(null, 403);
    return c.json([
      upload?.fields.get("caption"),
      photo.filename,
      photo.key,
      blobs.imageUrl(photo.key, { size: 16, crop: true }),
    ]);
  })
  .get("/serve/:key", (c) => blobs.serve(c.req.param("key"), { saveAs: "ä (1).png" }));
