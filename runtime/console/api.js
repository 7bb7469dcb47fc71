// Calls the admin API. The token lives in this tab alone, and no cookie is set.

const TOKEN = "gale-token";
const ROLES = ["viewer", "deployer", "owner", "admin"];

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN);
export const reaches = (role, needed) => ROLES.indexOf(role) >= ROLES.indexOf(needed);

/** A tag for templates, whose values each stay one part of the path. */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** Leaves out the values that are empty. */
export function withQuery(place, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== "" && value != null);
  return given.length > 0 ? `${place}?${new URLSearchParams(given)}` : place;
}

export async function get(place, query) {
  return call("GET", withQuery(place, query));
}

export async function call(method, place, body) {
  return (await send(method, `api/v1/${place}`, body)).json();
}

export async function callDatastore(app, method, body) {
  return (await send("POST", path`v1/projects/${app}:${method}`, body)).json();
}

export async function download(place, filename) {
  const url = URL.createObjectURL(await (await send("GET", `api/v1/${place}`)).blob());
  Object.assign(document.createElement("a"), { href: url, download: filename }).click();
  URL.revokeObjectURL(url);
}

async function send(method, url, body) {
  const headers = { "Content-Type": "application/json" };
  if (hasToken()) {
    headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  }
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Refusal(0, "the node does not answer");
  });
  if (response.ok) {
    return response;
  }
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, error?.message ?? error ?? `the node answered ${response.status}`);
}
