from datetime import UTC, datetime

from flask import Blueprint, request

from gale import blobstore, errors, images, mail, memcache, tables, urlfetch
from gale.tables import filters

routes = Blueprint("services", __name__)
READINGS = tables.Table("readings")


@routes.get("/memcache")
def cache():
    client, seen = memcache.Client(), {}
    seen["missing"] = memcache.get("a")
    seen["add"] = [memcache.add("a", {"n": [1]}), memcache.add("a", 2), memcache.get("a")]
    seen["replace"] = [memcache.replace("b", 1), memcache.replace("a", 3), client.gets("a")]
    seen["swap"] = [client.cas("a", 4), client.cas("a", 5), memcache.get("a")]
    seen["count"] = [memcache.incr("n", 5, initial_value=0), memcache.decr("n", 9), memcache.get("n")]
    seen["other namespace"] = memcache.get("a", namespace="other")
    seen["delete"] = [memcache.delete("a", 60) == memcache.DELETE_SUCCESSFUL, memcache.add("a", 6)]
    memcache.flush_all()
    return seen | {"flushed": memcache.get_stats()["items"]}


@routes.get("/tables")
def table():
    def keys(**scan):
        return [row.row_key.decode() for row in READINGS.read_rows(**scan)]

    READINGS.create({"air": tables.Family(tables.MaxVersions(3)), "sum": tables.Family(aggregate="sum")})
    times = [datetime.fromtimestamp(seconds, UTC) for seconds in [1, 2]]
    READINGS.mutate_row("roof#1", [tables.SetCell("air", "c", text, at) for text, at in zip(["old", "new"], times)])
    READINGS.bulk_mutate_rows((key, tables.SetCell("air", "c", key)) for key in ["roof#2", "yard#1", "yard#2"])
    READINGS.mutate_row("roof#2", [tables.AddToCell("sum", "n", by, times[0]) for by in [2, 3]])
    seen = {
        "versions": [[cell.value.decode(), cell.timestamp_micros] for cell in READINGS.read_row("roof#1").cells],
        "prefix": keys(prefix="roof#"),
        "reversed": keys(reverse=True, limit=2, after="yard#2"),
        "filtered": keys(row_filter=filters.family("air") & filters.value_regex("yard.*1") | filters.family("sum")),
        "sum": int(READINGS.read_row("roof#2").get_cells("sum", "n")[0]),
        "counter": int(READINGS.read_modify_write_row("yard#1", tables.Increment("air", "n", -7)).cells[0]),
        "if": READINGS.check_and_mutate_row("roof#1", filters.value("old"), then=tables.DeleteAllFromRow()),
    }
    READINGS.delete_rows(tables.RowRange.with_prefix("yard#2"))
    tables.Table("scrap").create({})
    tables.Table("scrap").delete_table()
    try:
        READINGS.mutate_row("x", tables.SetCell("sea", "c", ""))
    except errors.NotFoundError:
        seen["unknown family"] = "not found"
    return seen | {"left": keys(), "names": tables.table_names(), "families": list(READINGS.families())}


@routes.post("/mail")
def send_mail():
    try:
        mail.EmailMessage(
            to=mail.Named("Grün, Zoë", request.args["to"]),
            bcc=("Books <books@a.example>", "files@a.example"),
            subject="Rechnung für Mai",
            body="It is attached.",
            html="<p>It is attached.</p>",
            attachments=[("invoice.pdf", b"%PDF")],
        ).send()
    except errors.BadAddressError:
        return ["bad address"]
    return [mail.domain()]


@routes.get("/fetch")
def fetch():
    url, headers = request.args["url"], {"x-a": "1", "content-type": "text/plain"}
    calls = [urlfetch.make_fetch_call(urlfetch.create_rpc(), each, "ping", "POST", headers) for each in url.split()]
    try:
        return [
            [got.status_code, got.headers["X-B"], got.text, got.final_url]
            for got in map(urlfetch.RPC.get_result, calls)
        ]
    except errors.NotAllowedError:
        return ["not allowed"]
    except errors.Error:
        return ["failed"]


@routes.post("/images")
def image():
    try:
        turned = images.Image(request.get_data()).rotate(90).resize(height=32).execute_transforms(images.WEBP)
    except images.BadImageError:
        return ["bad image"]
    canvas = images.composite([(request.get_data(), 0, 0, 1.0, images.BOTTOM_RIGHT)], 100, 50, 0xFF00FF00)
    described = images.Image(turned)
    return [described.width, described.height, described.format, [each[255] for each in images.histogram(canvas)]]


@routes.get("/blobs")
def blobs():
    with blobstore.BlobWriter("text/csv", "large.csv") as writer:
        for _ in range(300):
            writer.write(b"0123456789" * 1000)
    large, small = writer.finish(), blobstore.put("hello", "text/plain")
    seen = {
        "large": [large.size, large.filename, large.content_type, len(blobstore.BlobReader(large.key()).read())],
        "part": blobstore.fetch_data(large, 2_000_003, 2_000_005).decode(),
        "md5": small.md5_hash,
        "listed": [info.size for info in blobstore.BlobInfo.all()],
    }
    blobstore.delete([large.key(), small.key()])
    return seen | {"deleted": blobstore.BlobInfo.get(small.key()) is None}


@routes.get("/upload-url")
def upload_url():
    return [blobstore.create_upload_url("/uploaded", max_bytes_per_blob=1 << 20)]


@routes.post("/uploaded")
def uploaded():
    caption = request.form.get("caption")
    try:
        [photo] = blobstore.get_uploads(request.environ, "photo")
    except errors.NotAllowedError:
        return "", 403
    return [caption, photo.filename, photo.key(), images.get_serving_url(photo.key(), 16, crop=True)]


@routes.get("/serve/<key>")
def serve(key):
    return "", blobstore.send_blob(key, save_as="ä (1).png")
