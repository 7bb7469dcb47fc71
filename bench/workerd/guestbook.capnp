using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "guestbook", worker = .guestbook),
    (name = "data", disk = (writable = true)),
  ],
  sockets = [(name = "http", http = (), service = "guestbook")],
);

const guestbook :Workerd.Worker = (
  modules = [(name = "guestbook.js", esModule = embed "guestbook.js")],
  compatibilityDate = "2026-01-01",
  durableObjectNamespaces = [(className = "Guestbook", uniqueKey = "guestbook", enableSql = true)],
  durableObjectStorage = (localDisk = "data"),
  bindings = [(name = "GUESTBOOK", durableObjectNamespace = "Guestbook")],
);
