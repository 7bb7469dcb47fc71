// Buttons, forms and dialogs that call the node, and how their outcomes are told.

import { fill, h } from "./dom.js";
import { notice } from "./parts.js";

const TOAST_MILLIS = { good: 4000, warn: 12000, bad: 12000 };
const toasts = h("div.toast", { role: "status" });
let toastTimer;

export function toast(tone, text) {
  if (!toasts.isConnected) {
    document.body.append(toasts);
  }
  fill(toasts, notice(tone, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(toasts), TOAST_MILLIS[tone]);
}

export function button(label, work, kind = "") {
  const element = h(`button.${kind}`, { type: "button" }, label);
  element.addEventListener("click", () => attempt(element, work, (cause) => toast("bad", cause)));
  return element;
}

/** `work` is given the values by their names. Its failure shows under the form. */
export function form(classes, work, ...children) {
  const failure = h("div", { role: "alert", hidden: true });
  const element = h(`form.${classes}`, null, children);
  const fail = (cause) => (fill(failure, notice("bad", cause)).hidden = false);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    failure.hidden = true;
    attempt(element.querySelector("[type=submit]"), () => work(Object.fromEntries(new FormData(element))), fail);
  });
  return h("div.stack", null, element, failure);
}

export const submit = (label, kind = "primary") => h(`button.${kind}`, { type: "submit" }, label);

/** It stays open until `work` has succeeded, or the user leaves. */
export function ask({ title, verb, kind, isWide = false, work }, ...children) {
  const dialog = h(isWide ? "dialog.wide" : "dialog", { "aria-label": title, onclose: () => dialog.remove() });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const finish = async (values) => {
    await work(values);
    dialog.close();
  };
  fill(
    dialog,
    form("stack", finish, h("h2", null, title), children, h("div.row.buttons", null, cancel, submit(verb, kind))),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** A button that asks first. */
export function confirmed(verb, title, consequence, work, kind = "danger") {
  return button(verb, () => ask({ title, verb, kind: kind || "primary", work }, h("p", null, consequence)), kind);
}

// It is not `disabled` meanwhile, which would take the focus from it.
async function attempt(element, work, fail) {
  if (element.ariaDisabled === "true") {
    return;
  }
  element.ariaDisabled = "true";
  try {
    await work();
  } catch (error) {
    fail(error.message);
  } finally {
    element.ariaDisabled = null;
  }
}
