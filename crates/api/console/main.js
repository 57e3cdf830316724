// The frame around the pages, and the one place where anything is drawn.

import { login, signOut } from "./api.js";
import { draw, h } from "./dom.js";
import { dropUnusedFeeds, feed, outage } from "./feed.js";
import { announce, dismiss, toast } from "./overlays.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { keysPage } from "./pages/keys.js";
import { loginPage } from "./pages/login.js";
import { minionsPage } from "./pages/minions.js";
import { forgetDraft, runPage } from "./pages/run.js";
import { treePage } from "./pages/tree.js";
import { button, empty, heading, icon, notice, shown } from "./parts.js";
import { here, link, redraw } from "./route.js";
import { number } from "./words.js";

const SESSION_POLL_MS = 10_000;

const PAGES = new Map([
  ["tree", treePage],
  ["jobs", jobsPage],
  ["minions", minionsPage],
  ["keys", keysPage],
  ["run", runPage],
]);
const SECTIONS = [
  ["tree", "Tree"],
  ["jobs", "Jobs"],
  ["minions", "Minions"],
  ["keys", "Keys"],
];

const app = document.getElementById("app");
/** The page that is open. It is made anew, with its own state, when the path or the login changes. */
let open = {};
let isRedrawDue = false;

function pageAt(path, make) {
  const name = `${login.token} ${path.join("/")}`;
  if (open.name !== name) {
    announce(null);
    open = { name, ...make(), isNew: true };
  }
  return open;
}

function makePage([section = "tree", jid, ...more]) {
  if (section === "jobs" && /^\d{20}$/.test(jid) && !more.length) return jobPage(jid);
  if (PAGES.has(section) && !jid) return PAGES.get(section)();
  const home = h("a", { href: link("") }, "Go to the tree");
  return {
    title: "Not found",
    render: () => [heading("Not found"), h("div.panel", empty("There is no such page", home))],
  };
}

function signedIn(session) {
  const { path, query } = here();
  const pending =
    session.is_master && session.may.see_keys
      ? feed("pending keys", "api/keys", { limit: 0 }, SESSION_POLL_MS).data?.counts.pending
      : null;
  const content = pageAt(path, () => makePage(path)).render({ session, query, pending });
  const problem = outage();
  return [
    topBar(session, path[0] ?? "tree", pending),
    problem &&
      h("div.outage", notice("bad", `${problem.message} What you see may be out of date. Trying again…`)),
    h("main", { key: open.name }, content),
  ];
}

function topBar(session, current, pending) {
  const tab = ([name, label]) =>
    h(
      "a",
      { href: link(name), "aria-current": name === current ? "page" : null },
      label,
      name === "keys" && pending > 0 && h("span.pill", number(pending), h("span.unseen", " pending")),
    );
  return h(
    "header.top",
    h(
      "div",
      h(
        "button.skip",
        { type: "button", onclick: () => app.querySelector("h1").focus() },
        "Skip to the content",
      ),
      h(
        "a.brand",
        { href: link("") },
        h("img", { src: "icon.svg", alt: "" }),
        "Brine",
        h("span.relay", session.relay),
      ),
      h("nav", { "aria-label": "Sections" }, SECTIONS.map(tab)),
      session.may.run && h("a.button.primary", { href: link("run") }, icon("play"), "Run a job"),
      h("span.user", { title: "Signed in as" }, session.user),
      button("Sign out", leave, { class: "quiet" }),
    ),
  );
}

function leave() {
  forgetDraft();
  signOut().catch(
    ({ status }) =>
      status !== 401 && toast("The relay was not told, so the token is valid until it expires."),
  );
}

function screen() {
  if (!login.token) {
    dismiss();
    return pageAt([], loginPage).render();
  }
  const session = feed("session", "api/session", {}, SESSION_POLL_MS);
  if (session.data) return signedIn(session.data);
  return h("main.alone", shown(session), session.error && button("Sign out", leave));
}

function drawAll() {
  isRedrawDue = false;
  const focused = document.activeElement;
  draw(app, screen());
  dropUnusedFeeds();
  document.title = [open.title, "Brine"].filter(Boolean).join(" · ");
  if (open.isNew) scrollTo(0, 0);
  // Otherwise a keyboard would have to start again from the top of the document.
  if (open.isNew || !focused.isConnected) {
    const wanted = open.isNew && app.querySelector("[data-focus]");
    (wanted || app.querySelector("h1"))?.focus({ preventScroll: true });
  } else if (document.activeElement === document.body) focused.focus({ preventScroll: true });
  open.isNew = false;
}

addEventListener("redraw", () => {
  if (!isRedrawDue) queueMicrotask(drawAll);
  isRedrawDue = true;
});
addEventListener("hashchange", () => {
  dismiss();
  redraw();
});
addEventListener("keydown", (event) => {
  const search = app.querySelector("input[type=search]");
  if (
    event.key === "/" &&
    search &&
    !event.ctrlKey &&
    !event.metaKey &&
    !event.target.matches("input, select")
  ) {
    event.preventDefault();
    search.focus();
  }
});
redraw();
