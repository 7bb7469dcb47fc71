// Every page: its place in the address, its title, the role that it needs, and what draws it.

import { apps } from "./pages/apps.js";
import { audit } from "./pages/audit.js";
import { blobs } from "./pages/blobs.js";
import { cluster } from "./pages/cluster.js";
import { cron } from "./pages/cron.js";
import { datastore } from "./pages/datastore.js";
import { indexes } from "./pages/indexes.js";
import { jobs } from "./pages/jobs.js";
import { logs } from "./pages/logs.js";
import { mail } from "./pages/mail.js";
import { memcache } from "./pages/memcache.js";
import { overview } from "./pages/overview.js";
import { queues } from "./pages/queues.js";
import { settings } from "./pages/settings.js";
import { traces } from "./pages/traces.js";
import { versions } from "./pages/versions.js";

const page = (name, title, role, draw) => ({ name, title, role, draw });

export const OF_INSTALLATION = [
  page("", "Apps", null, apps),
  page("cluster", "Cluster", "viewer", cluster),
  page("audit", "Audit log", "admin", audit),
];

export const OF_APP = [
  page("", "Overview", "viewer", overview),
  page("versions", "Versions", "viewer", versions),
  page("logs", "Logs", "viewer", logs),
  page("traces", "Traces", "viewer", traces),
  page("datastore", "Datastore", "owner", datastore),
  page("indexes", "Indexes", "viewer", indexes),
  page("memcache", "Memcache", "viewer", memcache),
  page("blobs", "Blobs", "owner", blobs),
  page("queues", "Queues", "viewer", queues),
  page("cron", "Cron", "viewer", cron),
  page("jobs", "Jobs", "viewer", jobs),
  page("mail", "Mail", "owner", mail),
  page("settings", "Settings", "viewer", settings),
  page("audit", "Audit log", "owner", audit),
];
