import { button } from "../actions.js";
import { call, get, path } from "../api.js";
import { h } from "../dom.js";
import { bytes, time } from "../format.js";
import { live } from "../live.js";
import { badge, card, facts, faint, link, notice, padded, row, table } from "../parts.js";
import { pauseNotice } from "./pauses.js";

const TONES = { kept: "faint", waiting: "warn", sent: "good", failed: "bad" };
const SHOWN = 200;
const stateBadge = (state) => badge(TONES[state], state);

export async function mail(context) {
  return [
    pauseNotice(context, ["mail"]),
    await (context.item ? message(context) : live(context.signal, 3000, () => inbox(context))),
  ];
}

async function inbox({ base, href }) {
  const columns = [
    ["Subject", ({ id, subject }) => link(href("mail", id), subject || "No subject"), "clip"],
    ["From", (it) => it.from, "clip"],
    ["To", (it) => it.recipients.map(({ address }) => address).join(", "), "clip"],
    ["Kind", (it) => faint(it.kind), "tight"],
    ["State", (it) => row([...new Set(it.recipients.map(({ state }) => state))].map(stateBadge)), "tight"],
    ["Created", (it) => time(it.created), "tight"],
  ];
  return card(null, null, table(await get(`${base}/mail`, { limit: SHOWN }), columns, "The app has no mail."));
}

async function message({ base, item, redraw }) {
  const place = base + path`/mail/${item}`;
  const { subject, recipients, created, contents, raw } = await get(place);
  const states = recipients.map(({ state }) => state);
  const canRetry = states.includes("failed") && !states.includes("waiting");
  const retry = canRetry && button("Try again", () => call("POST", `${place}/retry`).then(redraw));
  const fates = [
    ["Recipient", (it) => it.address],
    ["State", (it) => stateBadge(it.state)],
    ["Cause", (it) => it.cause],
  ];
  // HTML shows as its source, like all else that an app or a sender wrote.
  const part = ({ media_type, filename, size_bytes, text }) =>
    card(filename ?? media_type, faint(bytes(size_bytes)), text != null && padded(h("pre", null, text)));
  return [
    card(
      subject || "No subject",
      [faint(time(created)), retry],
      contents && padded(facts(contents.headers)),
      table(recipients, fates),
    ),
    contents?.parts.map(part) ??
      (raw == null && notice("faint", "the message itself was deleted once it was delivered")),
  ];
}
