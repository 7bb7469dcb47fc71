// Keeps a part of a page up to date, for as long as the page is open and in sight.

import { fill, h, refill } from "./dom.js";
import { notice } from "./parts.js";

export function repeat(signal, millis, work) {
  const round = async () => {
    if (!signal.aborted) {
      await (document.hidden || work());
      setTimeout(round, millis);
    }
  };
  setTimeout(round, millis);
}

/** `draw` gives its contents. */
export async function live(signal, millis, draw) {
  const [failure, contents] = [h("div", { hidden: true }), h("div.stack", null, await draw())];
  repeat(signal, millis, async () => {
    try {
      refill(contents, await draw());
      failure.hidden = true;
    } catch (error) {
      fill(failure, notice("warn", `this is out of date: ${error.message}`)).hidden = false;
    }
  });
  return h("div.stack", null, failure, contents);
}
