// Keys, by state. A decision names the fingerprint that was shown, so it never falls on another key with that id.

import { post } from "../api.js";
import { h } from "../dom.js";
import { feed, reload } from "../feed.js";
import { confirm, toast } from "../overlays.js";
import {
  button,
  choice,
  empty,
  finder,
  forbidden,
  heading,
  notice,
  offsetIn,
  pager,
  shown,
  table,
} from "../parts.js";
import { redraw, refine } from "../route.js";
import { count, number, siteName } from "../words.js";

const POLL_MS = 2000;
const PAGE_ROWS = 50;

const STATES = new Map([
  [
    "pending",
    {
      label: "Pending",
      decisions: ["accept", "reject"],
      none: "A new minion appears here when it first connects.",
    },
  ],
  ["accepted", { label: "Accepted", decisions: ["delete"] }],
  ["rejected", { label: "Rejected", decisions: ["accept", "delete"] }],
  [
    "denied",
    {
      label: "Denied",
      decisions: ["accept", "delete"],
      none: "A key is denied when another already has its id.",
    },
  ],
]);

const DECISIONS = {
  accept: {
    label: "Accept",
    done: "Accepted",
    advice: [
      "Compare the fingerprint with what ",
      h("code", "brine key --finger-local"),
      " prints on that host.",
    ],
  },
  reject: {
    label: "Reject",
    done: "Rejected",
    advice: "A rejected key stays out until it is accepted or deleted.",
  },
  delete: { label: "Delete", done: "Deleted", advice: "A minion whose key is deleted is cut off at once." },
};

const nameOf = ({ id, fingerprint }) => `${fingerprint} ${id}`;

export function keysPage() {
  const selected = new Set();
  let problem = null;

  async function decide(decision, keys, state) {
    const { label, done, advice } = DECISIONS[decision];
    const what = keys.length === 1 ? `the key of ${keys[0].id}` : count(keys.length, "key");
    const displaces = decision === "accept" && state !== "pending";
    const content = [
      h("p", advice),
      displaces && notice("warn", "If another key is accepted under the same id, this one takes its place."),
      h(
        "ul.prints",
        keys.map((key) => h("li", h("strong.code", key.id), fingerprint(key))),
      ),
    ];
    if (
      !(await confirm({
        title: `${label} ${what}?`,
        content,
        action: label,
        isDangerous: decision !== "accept",
      }))
    )
      return;
    try {
      const { changed } = await post("api/keys", {
        decision,
        keys: keys.map(({ id, fingerprint }) => ({ id, fingerprint })),
      });
      const left = keys.length - changed.length;
      problem = left ? `${count(left, "key")} did not change. Someone else may have decided first.` : null;
      if (!left) toast(`${done} ${what}.`);
      selected.clear();
    } catch (error) {
      problem = error.message;
    }
    reload("keys", "pending keys");
  }

  function tick(label, keys) {
    const ticked = keys.filter((key) => selected.has(nameOf(key))).length;
    const onchange = ({ target }) => {
      for (const key of keys) selected[target.checked ? "add" : "delete"](nameOf(key));
      redraw();
    };
    const marks = { checked: ticked === keys.length, indeterminate: ticked > 0 && ticked < keys.length };
    return keys.length > 0 && h("input", { type: "checkbox", "aria-label": label, onchange, ...marks });
  }

  function list({ counts, total, keys }, state, { session, query }) {
    const { decisions, none } = STATES.get(state);
    const allowed = decisions.filter((decision) => session.may[decision] && session.clients.wheel);
    const mine = allowed.length ? keys.filter((key) => key.role === "minion") : [];
    const chosen = mine.filter((key) => selected.has(nameOf(key)));
    const buttons = (some, words, name) =>
      allowed.map((decision) =>
        button(`${DECISIONS[decision].label}${words}`, () => decide(decision, some, state), {
          key: decision,
          class: decision === "accept" && "inviting",
          "aria-label": name && `${DECISIONS[decision].label} ${name}`,
        }),
      );
    const row = (key) =>
      h(
        "tr",
        { key: nameOf(key) },
        h("td.tick", mine.includes(key) && tick(`Select ${key.id}`, [key])),
        h("td", h("strong.code", key.id), h("p.note", `${key.role} at ${siteName(key.site)}`)),
        h("td.print.wide", fingerprint(key)),
        h(
          "td.buttons",
          mine.includes(key)
            ? h("div.actions", buttons([key], "", key.id))
            : allowed.length > 0 && h("span.note", "A relay: use ", h("code", "brine key")),
        ),
      );
    const columns = [
      [tick("Select all on this page", mine), "tick"],
      ["Id"],
      ["Fingerprint", "print wide"],
      [h("span.unseen", "Actions"), "buttons"],
    ];
    const tab = ([name, { label }]) =>
      choice([label, h("span.note", number(counts[name]))], name === state, () => {
        selected.clear();
        problem = null;
        refine({ state: name, offset: null });
      });
    return [
      h(
        "header",
        h("div.choices", { role: "group", "aria-label": "State" }, [...STATES].map(tab)),
        chosen.length > 0 && h("div.actions", buttons(chosen, ` ${count(chosen.length, "key")}`)),
      ),
      total
        ? table(`${STATES.get(state).label} keys`, columns, keys.map(row))
        : empty(query.find ? "No key matches" : `No ${state} keys`, !query.find && none),
      pager("keys", total, offsetIn(query), PAGE_ROWS),
    ];
  }

  function render(context) {
    const { session, query } = context;
    const closed = !session.is_master
      ? empty("Keys are managed at a master", `${session.relay} is a syndic.`)
      : !session.may.see_keys && forbidden("see keys", "@wheel: [key.list_all]");
    if (closed) return [heading("Keys"), h("div.panel", closed)];
    const state = STATES.has(query.state) ? query.state : "pending";
    const keys = feed(
      "keys",
      "api/keys",
      { state, find: query.find, offset: offsetIn(query), limit: PAGE_ROWS },
      POLL_MS,
    );
    const mayDecide = Object.keys(DECISIONS).some((decision) => session.may[decision]);
    return [
      heading("Keys", !mayDecide && "You may see keys, but not decide on them", finder("Find an id", query)),
      problem && notice("bad", problem),
      mayDecide &&
        !session.clients.wheel &&
        notice(
          "warn",
          "To decide on keys here, add ",
          h("code", "wheel"),
          " to ",
          h("code", "netapi_enable_clients"),
          ".",
        ),
      h(
        "div.panel",
        shown(keys, (data) => list(data, data.state, context)),
      ),
    ];
  }

  return { title: "Keys", render };
}

/** In two even lines. */
function fingerprint({ fingerprint }) {
  const middle = Math.ceil(fingerprint.length / 2);
  return h(
    "span.fingerprint.code",
    h("span", fingerprint.slice(0, middle)),
    h("span", fingerprint.slice(middle)),
  );
}
