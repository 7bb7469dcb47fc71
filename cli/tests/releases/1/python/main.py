"""An app as it was written against format 1. It must build and run, unchanged, with every later SDK."""

import json
import os

from gale import blobstore, memcache, ndb, tables


class Book(ndb.Model):
    shelf = ndb.StringProperty()
    year = ndb.IntegerProperty()
    is_lent = ndb.BooleanProperty()


@ndb.transactional
def lend(name):
    book = Book.get_by_id(name)
    book.is_lent = True
    book.put()


def app(environ, start_response):
    lend("Zoë 2002")
    books = Book.query(Book.shelf == "x").order(-Book.year)
    report = {
        "books": [[book.year, book.is_lent] for book in books],
        "sum": int(tables.Table("readings").read_row("roof").get_cells("sum", "n")[0]),
        "blobs": sorted(info.size for info in blobstore.BlobInfo.all()),
        "secret": os.environ["KEY"],
        "visits": memcache.incr("visits", initial_value=0),
    }
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(report).encode()]
