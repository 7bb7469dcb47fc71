// Signs in, and draws the page that the address names: `#/PAGE` or `#/apps/APP/PAGE/ITEM?QUERY`.

import { button, form, submit } from "./actions.js";
import { forgetToken, get, hasToken, keepToken, path, reaches, withQuery } from "./api.js";
import { fill, h } from "./dom.js";
import { OF_APP, OF_INSTALLATION } from "./menu.js";
import { card, faint, field, notice, padded, row, select } from "./parts.js";

const THEME = "gale-theme";
let shown = new AbortController();

async function show({ keepsPlace = false } = {}) {
  shown.abort();
  const { signal } = (shown = new AbortController());
  const [place, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [first, id, name = "", item] = place.split("/").map(decodeURIComponent);
  const [isOfApp, query] = [first === "apps" && Boolean(id), Object.fromEntries(new URLSearchParams(search))];
  const page = isOfApp ? OF_APP.find((it) => it.name === name) : OF_INSTALLATION.find((it) => it.name === first);
  let caller, app, contents;
  try {
    caller = await get("caller");
    app = isOfApp ? await get(path`apps/${id}`) : undefined;
    contents = await (page?.draw(contextOf({ caller, app, page, item, query, signal })) ??
      notice("bad", "there is no such page"));
  } catch (error) {
    if (!caller && !signal.aborted) {
      return showGate(error.status === 401 && !hasToken() ? null : error.message);
    }
    contents = notice("bad", error.message);
  }
  if (!signal.aborted) {
    showShell({ caller, app, page }, contents, keepsPlace);
  }
}

function contextOf(context) {
  const { caller, app, page } = context;
  const href = (name, item, query) => withQuery(`${hrefOf(app, name)}${item ? path`/${item}` : ""}`, query);
  return {
    ...context,
    href,
    /** Of the app's routes in the admin API. */
    base: app && path`apps/${app.id}`,
    // With no token, `gale dev` lets anyone at the data and nobody deploy.
    may: (role) => reaches(app?.role ?? caller.all_apps, role) && (role !== "deployer" || hasToken()),
    redraw: () => show({ keepsPlace: true }),
    setQuery(query) {
      history.pushState(null, "", href(page.name, context.item, query));
      return show({ keepsPlace: true });
    },
  };
}

const hrefOf = (app, name) => (app ? path`#/apps/${app.id}/${name}` : `#/${name}`);

function showShell({ caller, app, page }, contents, keepsPlace) {
  const entries = (pages, owner, role) =>
    pages
      .filter((it) => reaches(role, it.role))
      .map((it) => h("a", { href: hrefOf(owner, it.name), "aria-current": it === page && "page" }, it.title));
  const heading = h("h1", { tabindex: -1 }, page?.title ?? "Not found", app && faint(` · ${app.id}`));
  const side = h(
    "div.side",
    null,
    brand(),
    h(
      "nav",
      { "aria-label": "Pages" },
      entries(OF_INSTALLATION, null, caller.all_apps),
      app && [h("h2", null, app.id), entries(OF_APP, app, app.role)],
    ),
    h("footer", null, faint(caller.name), row(themeChoice(), hasToken() && button("Sign out", signOut))),
  );
  const [focused, scrolled] = [document.activeElement?.name, scrollY];
  document.title = [page?.title, app?.id, "Gale"].filter(Boolean).join(" · ");
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  replacePage(
    h(
      "div.shell",
      null,
      button("Skip to the page", () => heading.focus(), "skip"),
      side,
      h("main", null, heading, contents),
    ),
  );
  ((keepsPlace && focused && document.getElementsByName(focused)[0]) || heading).focus({ preventScroll: true });
  scrollTo(0, keepsPlace ? scrolled : 0);
}

function showGate(refusal) {
  const input = h("input", {
    name: "token",
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*",
  });
  const signIn = ({ token }) => {
    keepToken(token.trim());
    return show();
  };
  const hint = faint("The node's own is in admin-token, in its data folder. It is kept in this tab alone.");
  const fields = form("stack", signIn, field("Token", input), hint, submit("Sign in"));
  document.title = "Sign in · Gale";
  replacePage(
    h(
      "main.gate",
      null,
      brand(),
      card(null, null, padded(h("h1", null, "Sign in"), refusal && notice("bad", refusal), fields)),
    ),
  );
  input.focus();
}

function signOut() {
  forgetToken();
  return show();
}

function replacePage(page) {
  fill(document.body, page, document.querySelector(".toast"));
}

function brand() {
  return h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "Gale");
}

function themeChoice() {
  const onchange = ({ target }) => localStorage.setItem(THEME, (document.documentElement.dataset.theme = target.value));
  const options = [
    ["system", "System"],
    ["light", "Light"],
    ["dark", "Dark"],
  ];
  return select({ name: "theme", "aria-label": "Theme", onchange }, options, document.documentElement.dataset.theme);
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "system";
addEventListener("hashchange", () => show());
show();
