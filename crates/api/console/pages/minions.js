// Minions, found by any target.

import { h } from "../dom.js";
import { feed, reload } from "../feed.js";
import { announce } from "../overlays.js";
import {
  choice,
  empty,
  entries,
  heading,
  icon,
  notice,
  offsetIn,
  pager,
  shown,
  status,
  table,
} from "../parts.js";
import { link, redraw, refine } from "../route.js";
import { only, targetFields, targetIn, targetOf, waitsForEnter } from "../target.js";
import { count, number, siteName, sum } from "../words.js";

const POLL_MS = 3000;
const PAGE_ROWS = 50;
const COLUMNS = [
  ["Minion"],
  ["State", "state"],
  ["Site", "wide"],
  ["System", "wide"],
  ["Address", "wider"],
  ["Version", "wider"],
];

/** How often a search is repeated. The relay says when that would cost too much. */
export const pauseFor = (target) => !waitsForEnter(target) && ((found) => !found.is_costly && POLL_MS);

export function minionsPage() {
  /** The id whose grains are shown. */
  let opened = null;
  /** A target that waits for Enter. */
  let typed = null;

  function search(target) {
    typed = null;
    refine({ ...target, offset: null });
  }

  function changed(target, query) {
    if (!waitsForEnter(target) || isSame(target, targetIn(query))) return search(target);
    typed = target;
    redraw();
  }

  function onsubmit(event) {
    event.preventDefault();
    clearTimeout(event.target.typing);
    if (!typed) reload("minions");
    search(targetOf(event.target));
  }

  function rows({ id, site, is_connected, is_stock, grains }, session) {
    const isOpen = opened === id;
    const onclick = () => {
      opened = isOpen ? null : id;
      redraw();
    };
    const version = grains?.version && `${is_stock ? "Salt" : "Brine"} ${grains.version}`;
    return [
      h(
        "tr",
        { key: `row ${id}` },
        h(
          "td",
          h(
            "button.opener",
            { type: "button", "aria-expanded": isOpen, onclick },
            icon("chevron"),
            h("span.code", id),
          ),
        ),
        h("td.state", is_connected ? status("good", "Connected") : status("queued", "Not connected")),
        h("td.clipped.wide", { title: site }, siteName(site)),
        h("td.clipped.wide", grains?.os ?? "–"),
        h("td.clipped.code.wider", grains?.address ?? "–"),
        h("td.clipped.wider", version || "–"),
      ),
      isOpen &&
        h(
          "tr.details",
          { key: `details ${id}` },
          h("td", { colspan: COLUMNS.length }, details(id, site, session)),
        ),
    ];
  }

  function results(found, target, { session, query }) {
    const [matched, connected] = [
      sum(found.sites, (it) => it.matched),
      sum(found.sites, (it) => it.connected),
    ];
    announce(`${count(matched, "minion")} found`);
    const filter = (label, value, wanted) =>
      choice([label, h("span.note", number(value))], query.connected === wanted, () =>
        refine({ connected: wanted, offset: null }),
      );
    return [
      h(
        "header",
        h(
          "div.choices",
          { role: "group", "aria-label": "Show" },
          filter("All", matched),
          filter("Connected", connected, "true"),
          filter("Not connected", matched - connected, "false"),
        ),
        matched > 0 &&
          session.may.run &&
          h("a.button", { href: link("run", target) }, `Run a job on ${count(matched, "minion")}`),
      ),
      found.total
        ? table(
            "Minions",
            COLUMNS,
            found.minions.map((minion) => rows(minion, session)),
          )
        : nothing(query, session),
      pager("minions", found.total, offsetIn(query), PAGE_ROWS),
      found.has_stock_syndics &&
        h("p.note.padded", "Minions below a stock syndic are known only to it, and are not listed."),
    ];
  }

  function render(context) {
    const { query } = context;
    const asked = targetIn(query);
    const target = asked.tgt.trim() ? asked : { tgt: "*", tgt_type: "glob" };
    const page = { connected: query.connected, offset: offsetIn(query), limit: PAGE_ROWS, grains: "brief" };
    const found = feed("minions", "api/minions", { ...target, ...page }, pauseFor(target));
    return [
      heading("Minions"),
      h(
        "form.search",
        { role: "search", onsubmit },
        targetFields(typed ?? asked, (it) => changed(it, query), { type: "search", "aria-label": "Target" }),
        h("button.button", "Search"),
      ),
      typed && h("p.note", "This target may compile every minion's pillar, so it waits for Enter."),
      h(
        "div.panel",
        shown(found, (data) => results(data, target, context)),
      ),
    ];
  }

  return { title: "Minions", render };
}

const isSame = (one, other) => one.tgt === other.tgt && one.tgt_type === other.tgt_type;

function nothing({ tgt, connected }, { may }) {
  const limit = !may.run_anywhere && !may.see_tree && "You see only the minions that your rules cover.";
  if (tgt || connected || limit) return empty("No minion matches", limit);
  return empty("No minions yet", [
    "A new minion waits among the ",
    h("a", { href: link("keys") }, "keys"),
    " until it is accepted.",
  ]);
}

function details(id, site, session) {
  const show = ({ minions: [minion] }) =>
    minion?.grains
      ? [
          entries(minion.grains.entries, `Grains of ${id}`),
          minion.grains.is_cut && notice("warn", "The grains are too long to show whole."),
        ]
      : h(
          "p.note",
          "Its grains need ",
          h("code", "grains.items"),
          " or ",
          h("code", "cache.grains"),
          " among your rules.",
        );
  return h(
    "div.stack",
    h(
      "div.line",
      h("span.note", `At ${site.replaceAll("/", " / ")}`),
      session.may.run && h("a", { href: link("run", only(id)) }, "Run a job on this minion"),
    ),
    shown(feed(`grains ${id}`, "api/minions", { ...only(id), limit: 1, grains: "all" }), show),
  );
}
