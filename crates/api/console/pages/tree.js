// The tree as a picture: a card for each site, and the state of the link that leads to it.

import { h } from "../dom.js";
import { feed } from "../feed.js";
import { announce } from "../overlays.js";
import { forbidden, heading, icon, notice, panel, shown, status } from "../parts.js";
import { link } from "../route.js";
import { count, duration, inOrder, milliseconds, number, siteName, sum } from "../words.js";
import { jobsFeed, jobsTable } from "./jobs.js";

const POLL_MS = 1000;
const RECENT_JOBS = 5;
// In a tree with more, parents stand level with their first child.
const MAX_CENTRED_LEAVES = 2;
// A tree with more may not fit the window, so its cuts are named above it.
const MAX_VISIBLE_LEAVES = 4;
const MAX_LISTED_RELAYS = 8;
// Returns spend a moment in every outbox.
const LATE_OUTBOX_SECONDS = 2;

export function treePage() {
  function render({ session, pending }) {
    const tree = session.may.see_tree && feed("tree", "api/tree", {}, POLL_MS);
    const sites = tree.data && grown(inOrder(tree.data.sites));
    const cuts = sites && cutsInWords(sites);
    if (sites) announce(cuts ?? "No site is cut off");
    return [
      heading("Tree", `As seen from ${session.relay}`),
      sites && figures(sites, pending),
      cuts && leaves(sites) > MAX_VISIBLE_LEAVES && notice("bad", cuts),
      h(
        "section.panel",
        { "aria-label": "Sites and links" },
        tree ? shown(tree, () => picture(sites)) : forbidden("see the tree", "@runner: [manage.status]"),
      ),
      panel(
        "Recent jobs",
        h("a", { href: link("jobs") }, "All jobs"),
        shown(jobsFeed({ limit: RECENT_JOBS }), ({ jobs }) => jobsTable(jobs, session)),
      ),
    ];
  }
  return { title: "Tree", render };
}

/** Gives each site its `parent`, `children` and `state`. Parents come before their children. */
function grown(flat) {
  const byPath = new Map();
  for (const bare of flat) {
    const above = bare.path.split("/").map((_, index, names) => names.slice(0, index).join("/"));
    const parent = byPath.get(above.findLast((path) => byPath.has(path)));
    const site = { ...bare, name: siteName(bare.path), parent, children: [] };
    site.state = stateOf(site);
    parent?.children.push(site);
    byPath.set(site.path, site);
  }
  return [...byPath.values()];
}

/** `beyond` is behind another site's cut, so that nothing is known of its own link. */
function stateOf({ relays, connected, parent }) {
  if (!connected && !relays.some((relay) => relay.is_reachable) && parent) {
    return ["cut", "beyond"].includes(parent.state) ? "beyond" : "cut";
  }
  const isWhole = (relay) => relay.is_reachable && relay.links.every((it) => it.round_trip !== null);
  return relays.every(isWhole) ? "up" : "partial";
}

const leaves = (sites) => sites.filter((site) => !site.children.length).length;
const within = (site) => [site, ...site.children.flatMap(within)];
const deliveries = (sites) => sum(sites, ({ waiting }) => waiting.queued + waiting.unknown);

function cutsInWords(sites) {
  const names = sites.filter((site) => site.state === "cut").map((site) => site.name);
  return names.length ? `Cut off: ${names.join(", ")}` : null;
}

function figures(sites, pending) {
  const relays = sites.flatMap((site) => site.relays);
  const [known, connected] = [sum(sites, (it) => it.known), sum(sites, (it) => it.connected)];
  const reachable = relays.filter((relay) => relay.is_reachable).length;
  const figure = (label, value, { of, tone, href }) =>
    h(
      href ? "a.panel.figure" : "div.panel.figure",
      { key: label, href },
      h("span.note", label),
      h("span.value", h("strong", { class: tone }, number(value)), of !== undefined && ` of ${number(of)}`),
    );
  return h(
    "div.figures",
    figure("Minions connected", connected, {
      of: known,
      href: link("minions", { connected: connected < known ? false : null }),
    }),
    figure("Relays in reach", reachable, { of: relays.length, tone: reachable < relays.length && "bad" }),
    figure("Deliveries waiting", deliveries(sites), { tone: deliveries(sites) > 0 && "warn" }),
    pending != null && figure("Keys pending", pending, { href: link("keys") }),
  );
}

function picture(sites) {
  const roots = sites.filter((site) => !site.parent);
  return h("div.picture", { class: leaves(sites) > MAX_CENTRED_LEAVES && "tall" }, roots.map(branch));
}

function branch(site) {
  const limb = (child) =>
    h("li", { key: child.path, class: child.state, "data-site": child.name }, wire(child), branch(child));
  return h(
    "div.branch",
    { key: site.path },
    card(site),
    site.children.length > 0 &&
      h("ul.limbs", { "aria-label": `Sites below ${site.name}` }, site.children.map(limb)),
  );
}

function wire(site) {
  const links = site.relays.flatMap((relay) => relay.links);
  const times = links.map((it) => it.round_trip).filter((time) => time !== null);
  const [cutFor, backlog] = [site.relays.map((relay) => relay.cut_for ?? 0), deliveries(within(site))];
  const label = {
    up: () => (times.length ? [h("span.unseen", "Round trip: "), milliseconds(Math.max(...times))] : "Up"),
    partial: () => `${times.length} of ${count(links.length, "link")} up`,
    cut: () => [icon("cut"), cutFor.length ? `Cut for ${duration(Math.min(...cutFor))}` : "Cut"],
    beyond: () => "No news",
  }[site.state]();
  return h(
    "div.wire",
    h("span.label", h("span.unseen", `Link to ${site.name}: `), label),
    site.state === "cut" &&
      h("span.backlog", backlog ? `${count(backlog, "delivery", "deliveries")} waiting` : "Nothing waiting"),
  );
}

function card(site) {
  const { name, known, connected, waiting, relays } = site;
  const troubledFirst = relays.toSorted((one, other) => one.is_reachable - other.is_reachable);
  const held = [
    waiting.queued && `${number(waiting.queued)} queued`,
    waiting.unknown && `${number(waiting.unknown)} unknown`,
  ];
  return h(
    "div.site",
    { class: site.state },
    h(
      "div.summary",
      h("h2", name),
      known > 0 &&
        h(
          "a",
          { href: link("minions", { tgt: `C@${name}`, tgt_type: "compound" }) },
          `${number(connected)} of ${count(known, "minion")}`,
          h("span.unseen", ` connected at ${name}`),
        ),
    ),
    known > 0 &&
      h(
        "div.bar",
        h("span.succeeded", { "--share": connected, hidden: !connected }),
        h("span.absent", { "--share": known - connected, hidden: known === connected }),
      ),
    h(
      "ul.relays",
      { "aria-label": `Relays of ${name}` },
      troubledFirst.slice(0, MAX_LISTED_RELAYS).map((relay) => relayLine(relay, site)),
      relays.length > MAX_LISTED_RELAYS &&
        h("li.note", `and ${number(relays.length - MAX_LISTED_RELAYS)} more`),
    ),
    waiting.jobs > 0 &&
      h("p.held", `${count(waiting.jobs, "job")} held for it: ${held.filter(Boolean).join(", ")}`),
  );
}

function relayLine({ id, address, is_reachable, minions, links, outbox }, { path, parent }) {
  const down = is_reachable ? links.filter((it) => it.round_trip === null).map((it) => it.to) : [];
  // A syndic's tree starts at its own site, and lists only those links upward that are up.
  if (is_reachable && !parent && !links.length) down.push(...path.split("/").slice(-2, -1));
  const isLate = outbox?.outcomes > 0 && outbox.age >= LATE_OUTBOX_SECONDS;
  return h(
    "li",
    { key: id, title: address },
    status(is_reachable ? (down.length ? "warn" : "good") : "bad", id),
    h("span.note", is_reachable ? (minions ? `${number(minions)} attached` : "in reach") : "out of reach"),
    down.length > 0 && h("p.trouble", `No link to ${down.join(", ")}`),
    isLate &&
      h(
        "p.trouble",
        `${count(outbox.outcomes, "return")} to send up, the oldest for ${duration(outbox.age)}`,
      ),
  );
}
