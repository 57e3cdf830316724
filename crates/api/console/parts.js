// The pieces that pages share.

import { h } from "./dom.js";
import { refine } from "./route.js";
import { moment, number, present, tell } from "./words.js";

const TYPING_PAUSE_MS = 250;

const ICONS = {
  chevron: "M6 3.5 10.5 8 6 12.5",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  alert: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5v.01",
  cut: "M4 4l8 8M12 4l-8 8",
  play: "M5 3.2v9.6L12.5 8z",
};

export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: ICONS[name] }));
}

export function heading(title, note, ...actions) {
  return h(
    "header.heading",
    h("div", h("h1", { tabindex: -1 }, title), note && h("p.note", note)),
    h("div.actions", actions),
  );
}

export function panel(title, aside, ...content) {
  return h("section.panel", { key: title, "aria-label": title }, h("header", h("h2", title), aside), content);
}

export function empty(title, text, symbol) {
  return h("div.empty", symbol && icon(symbol), h("p.title", title), text && h("p.note", text));
}

export function forbidden(what, rule) {
  return empty(
    `You may not ${what}`,
    ["That needs ", h("code", rule), " among your rules in ", h("code", "external_auth"), "."],
    "lock",
  );
}

export function notice(tone, ...content) {
  return h("div.notice", { class: tone, role: tone === "bad" ? "alert" : null }, content);
}

/** A feed's data through `show`, or else why there is none. */
export function shown({ data, error, isCurrent, willRetry }, show) {
  if (data) return h("div.fed", { "aria-busy": !isCurrent }, show(data));
  if (!error) return h("div.empty.loading", { "aria-busy": true }, h("p.note", "Loading…"));
  const title = error.isDenied
    ? "Permission denied"
    : willRetry
      ? "Cannot load this; trying again"
      : "Cannot show this";
  return h("div", { role: "alert" }, empty(title, error.message, error.isDenied ? "lock" : "alert"));
}

/** Colour never stands alone: a dot always has its words. */
export function status(tone, ...words) {
  return h("span.status", { class: tone }, h("span.dot"), h("span", words));
}

/** A job's outcomes, side by side. */
export function bar(counts) {
  const part = ([name, value]) => h("span", { key: name, class: name, "--share": value });
  return h("div.bar", { role: "img", "aria-label": tell(counts) }, present(counts).map(part));
}

export function time(unixMillis) {
  const exact = new Date(unixMillis).toISOString();
  return h("time", { datetime: exact, title: exact }, moment(unixMillis));
}

/** Unlike `disabled`, `isOff` keeps the focus on a button that has just been used. */
export function button(label, onclick, { isOff, ...props } = {}) {
  return h(
    "button.button",
    { type: "button", "aria-disabled": isOff || null, onclick: !isOff && onclick, ...props },
    label,
  );
}

export function choice(label, isChosen, onclick, props) {
  return h("button.choice", { type: "button", "aria-pressed": isChosen, onclick, ...props }, label);
}

/** `columns` are `[label, class]`. */
export function table(label, columns, rows) {
  const header = ([name, kind]) => h("th", { scope: "col", class: kind }, name);
  return h("table", { "aria-label": label }, h("thead", h("tr", columns.map(header))), h("tbody", rows));
}

/** It takes the focus, so that a keyboard can scroll it. */
export function output(content, label) {
  return h("div.output", { tabindex: 0, role: "group", "aria-label": label }, content);
}

export function entries(pairs, label) {
  return output(
    h(
      "dl.entries",
      pairs.map(([name, value]) => [h("dt", name), h("dd", value)]),
    ),
    label,
  );
}

/** Minions in as many columns as their ids leave room for. */
export function names(minions, show) {
  const longest = Math.max(0, ...minions.map(({ id }) => id.length));
  return h(
    "ul.names.code",
    { "aria-label": "Minions", "--letters": longest },
    minions.map((it) => h("li", { key: it.id }, show(it))),
  );
}

export function pager(label, total, offset, size, go = (offset) => refine({ offset: offset || null })) {
  if (total <= size && !offset) return null;
  const range = offset < total ? `${number(offset + 1)}–${number(Math.min(offset + size, total))}` : "None";
  return h(
    "nav.pager",
    { "aria-label": `Pages of ${label}` },
    h("span.note", `${range} of ${number(total)}`),
    button("Previous", () => go(Math.max(0, Math.min(offset, total) - size)), { isOff: !offset }),
    button("Next", () => go(offset + size), { isOff: offset + size >= total }),
  );
}

export const offsetIn = (query) => Math.max(0, Number.parseInt(query.offset) || 0);

/** Runs `action` once the typing in `input` has paused, unless the page has gone by then. */
export function afterTyping(input, action) {
  clearTimeout(input.typing);
  input.typing = setTimeout(() => input.isConnected && action(), TYPING_PAUSE_MS);
}

/** Sets `find` in the page's query, and goes back to the first page. */
export function finder(label, query) {
  const oninput = ({ target }) =>
    afterTyping(target, () => refine({ find: target.value, offset: null, before: null }));
  return h("input.finder", {
    ...VERBATIM,
    type: "search",
    "aria-label": label,
    placeholder: label,
    value: query.find ?? "",
    oninput,
  });
}

export const VERBATIM = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };
