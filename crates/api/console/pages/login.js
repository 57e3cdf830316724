// Signing in, by one of the methods in `external_auth`.

import { login, signIn } from "../api.js";
import { h } from "../dom.js";
import { feed } from "../feed.js";
import { VERBATIM, notice } from "../parts.js";
import { redraw } from "../route.js";

export function loginPage() {
  let isBusy = false;
  let problem = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    const form = event.target;
    [isBusy, problem] = [true, null];
    redraw();
    try {
      await signIn(Object.fromEntries(new FormData(form)));
    } catch (error) {
      problem =
        error.status === 401
          ? "The name or password is wrong, or this user has no rights here."
          : error.message;
      form.elements.password.select();
    }
    isBusy = false;
    redraw();
  }

  function render() {
    const { data, error } = feed("methods", "methods");
    const methods = data?.methods ?? [];
    const message = problem ?? error?.message;
    return h(
      "main.alone",
      h(
        "form.panel.login",
        { method: "post", onsubmit },
        h("img", { src: "icon.svg", alt: "" }),
        h("h1", { tabindex: -1 }, "Sign in to Brine"),
        login.hasExpired &&
          !message &&
          h(
            "div",
            { role: "alert" },
            notice("warn", "Your session has ended. Sign in to go on where you were."),
          ),
        message && notice("bad", message),
        data &&
          !methods.length &&
          notice(
            "warn",
            "Nobody can sign in until this relay's config has ",
            h("code", "external_auth"),
            ".",
          ),
        h(
          "label.field",
          "User name",
          h("input", {
            ...VERBATIM,
            name: "username",
            autocomplete: "username",
            required: true,
            "data-focus": true,
          }),
        ),
        h(
          "label.field",
          "Password",
          h("input", {
            name: "password",
            type: "password",
            autocomplete: "current-password",
            required: true,
          }),
        ),
        h(
          "label.field",
          { hidden: methods.length < 2 },
          "Method",
          h(
            "select",
            { name: "eauth" },
            methods.map((name) => h("option", name)),
          ),
        ),
        h(
          "button.button.primary",
          { disabled: !methods.length, "aria-disabled": isBusy || null },
          isBusy ? "Signing in…" : "Sign in",
        ),
      ),
    );
  }

  return { title: "Sign in", render };
}
