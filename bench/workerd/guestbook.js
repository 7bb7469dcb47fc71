// The guestbook on workerd: one Durable Object with SQLite, which syncs a write before it answers.

export class Guestbook {
  constructor(state) {
    this.sql = state.storage.sql;
    this.sql.exec(`CREATE TABLE IF NOT EXISTS greetings (author TEXT, text TEXT, at INTEGER);
                   CREATE INDEX IF NOT EXISTS by_time ON greetings (at)`);
  }

  async fetch(request) {
    if (request.method === "POST") {
      const text = new URLSearchParams(await request.text()).get("text");
      this.sql.exec("INSERT INTO greetings VALUES (?, ?, ?)", "Anonymous", text, Date.now());
      return new Response(null, { status: 303, headers: { location: "/" } });
    }
    const greetings = this.sql.exec("SELECT author, text, at FROM greetings ORDER BY at DESC LIMIT 10").toArray();
    return Response.json({ greetings });
  }
}

let id;

export default {
  fetch(request, env) {
    id ??= env.GUESTBOOK.idFromName("guestbook");
    return env.GUESTBOOK.get(id).fetch(request);
  },
};
