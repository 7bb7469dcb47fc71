// An app as it was written against format 1. It must build and run, unchanged, with every later SDK.

import { blobs, datastore, env, field, memcache, tables } from "gale";

const Book = datastore.kind("Book", { shelf: field.string(), year: field.integer(), is_lent: field.boolean() });

function lend(name: string): void {
  datastore.transaction(() => {
    const book = Book.get(name);
    if (book) Book.put(name, { ...book, is_lent: true });
  });
}

export default {
  fetch(): Response {
    lend("Zoë 2002");
    const books = Book.query().where("shelf", "=", "x").orderBy("year", "desc");
    return Response.json({
      books: Array.from(books, ({ value }) => [value.year, value.is_lent]),
      sum: Number(new tables.Table("readings").get("roof")?.integer("sum", "n")),
      blobs: Array.from(blobs.list(), (info) => info.size).sort((left, right) => left - right),
      secret: env.KEY,
      visits: memcache.cache<number>().increment("visits", 1),
    });
  },
};
