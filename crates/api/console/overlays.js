// What stands above the page: a question, a passing message, and news for screen readers.

import { draw, h } from "./dom.js";
import { button } from "./parts.js";

const TOAST_MS = 6000;

const [dialog, toaster, announcer] = ["dialog", "toast", "announcer"].map((id) =>
  document.getElementById(id),
);
let toastTimer;

/** Gives whether the user agreed. The focus starts on the way out, so a held Enter key agrees to nothing. */
export function confirm({ title, content, action, isDangerous, otherwise = "Cancel" }) {
  draw(
    dialog,
    h("h2", { id: "dialog-title" }, title),
    h("div.content", content),
    h(
      "div.actions",
      button(otherwise, () => dialog.close(), { autofocus: true }),
      button(action, () => dialog.close("yes"), { class: isDangerous ? "danger" : "primary" }),
    ),
  );
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      if (dialog.open) return;
      draw(dialog);
      resolve(dialog.returnValue === "yes");
    };
  });
}

export function dismiss() {
  dialog.close();
}

export function toast(text) {
  draw(toaster, h("p", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => draw(toaster), TOAST_MS);
}

/** It is read out when it differs from the last. */
export function announce(text) {
  draw(announcer, text);
}
