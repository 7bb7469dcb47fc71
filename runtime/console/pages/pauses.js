import { button } from "../actions.js";
import { call } from "../api.js";
import { h } from "../dom.js";

/** Nothing, unless one of these kinds of the app's work is paused. */
export function pauseNotice({ app, base, may, redraw }, kinds) {
  const paused = kinds.filter((kind) => app.paused[kind]);
  const resume = () =>
    call("PATCH", `${base}/pauses`, Object.fromEntries(paused.map((kind) => [kind, false]))).then(redraw);
  const text = `Paused for the whole app: ${paused.join(", ")}`;
  return paused.length > 0 && h("div.notice.warn.row.spread", null, text, may("owner") && button("Resume", resume));
}
