// One job as it fills in: its outcomes by site, and its returns with the equal ones folded together.

import { post } from "../api.js";
import { h } from "../dom.js";
import { feed, reload } from "../feed.js";
import { announce, confirm, toast } from "../overlays.js";
import {
  bar,
  button,
  choice,
  empty,
  finder,
  heading,
  icon,
  names,
  notice,
  offsetIn,
  pager,
  panel,
  shown,
  status,
  time,
} from "../parts.js";
import { link, redraw, refine } from "../route.js";
import { only, written } from "../target.js";
import { STANDINGS, count, duration, inOrder, number, present, siteName, sum, tell } from "../words.js";
import { showReturn } from "./returns.js";

const POLL_MS = 700;
const PAGE_FOLDS = 25;
const PAGE_MINIONS = 100;
// So many returns are open at first. Each takes a request.
const OPENED_FOLDS = 3;
const OPEN_STANDINGS = ["running", "queued", "unknown"];

export function jobPage(jid) {
  const path = `api/jobs/${jid}`;
  /** By fold: whether it `isOpen`, which page of its minions is `listed`, and whether it `showsClean` states. */
  const views = new Map();
  let problem = null;

  async function cancel() {
    const content = h("p", "It is withdrawn wherever it has not started, and signalled wherever it runs.");
    if (
      !(await confirm({
        title: "Cancel this job?",
        content,
        action: "Cancel the job",
        otherwise: "Let it run",
        isDangerous: true,
      }))
    )
      return;
    problem = await post(`${path}/cancel`).then(
      () => toast("The job is being withdrawn."),
      (error) => error.message,
    );
    reload(path);
  }

  function minionsOf(fold, filter, view, every) {
    const query = { ...filter, fold: fold.fold, offset: view.listed, limit: PAGE_MINIONS };
    const item = ({ id }) => h("a", { href: link("minions", only(id)) }, id);
    return shown(
      feed(`${path} minions ${fold.fold}`, `${path}/minions`, query, every),
      ({ total, minions }) => [
        names(minions, item),
        pager("minions", total, view.listed, PAGE_MINIONS, (listed) => change(view, { listed })),
      ],
    );
  }

  function foldItem(fold, filter, every, opensByItself) {
    if (!views.has(fold.fold)) views.set(fold.fold, { listed: null });
    const [view, { label, meaning }] = [views.get(fold.fold), STANDINGS[fold.standing]];
    // For good, so that what is being read stays open when a more urgent return comes.
    if (opensByItself) view.isOpen ??= true;
    const isOpen = Boolean(view.isOpen);
    const toggle = () => change(view, { isOpen: !isOpen });
    const isListed = view.listed !== null;
    const list = () => change(view, { listed: isListed ? null : 0 });
    const returned = () => feed(`${path} return ${fold.fold}`, `${path}/return`, { minion: fold.first });
    return h(
      "li.fold",
      { key: fold.fold, "data-standing": fold.standing },
      h(
        "button.head",
        { type: "button", "aria-expanded": isOpen, onclick: toggle },
        icon("chevron"),
        status(fold.standing, label),
        h(
          "span.who",
          h("span.code", fold.count === 1 ? fold.first : fold.ranges.join(", ")),
          fold.more > 0 && ` and ${number(fold.more)} more`,
          !isOpen && h("span.note.clipped", { class: fold.gist && "code" }, fold.gist || meaning),
        ),
        h("span.note", fold.standing === "failed" && `Code ${fold.retcode} · `, count(fold.count, "minion")),
      ),
      isOpen &&
        h(
          "div.body",
          meaning ? h("p.note", meaning) : shown(returned(), (data) => showReturn(data, jid, view)),
          fold.count > 1 && [
            button(`${isListed ? "Hide" : "List"} these minions`, list, {
              class: "link",
              "aria-expanded": isListed,
            }),
            isListed && minionsOf(fold, filter, view, every),
          ],
        ),
    );
  }

  function returns(job, query, filter) {
    const first = job.folds.filter((fold) => fold.retcode !== null).slice(0, OPENED_FOLDS);
    const item = (fold) => foldItem(fold, filter, pause, first.includes(fold));
    const pause = job.is_settled ? null : POLL_MS * 3;
    const clear = button(
      "Show all minions",
      () => refine({ site: null, standing: null, find: null, offset: null }),
      { class: "link" },
    );
    const isFiltered = Object.values(filter).some(Boolean);
    return panel(
      "Returns",
      h(
        "div.actions",
        isFiltered && clear,
        job.total > 1 && h("span.note", count(job.total, "group")),
        finder("Find a minion", query),
      ),
      job.folds.length ? h("ul.folds", job.folds.map(item)) : empty("No minion of this job matches"),
      pager("returns", job.total, offsetIn(query), PAGE_FOLDS),
    );
  }

  function render({ session, query }) {
    const filter = { site: query.site, standing: query.standing, find: query.find };
    const every = (job) => !job.is_settled && POLL_MS;
    const fed = feed(path, path, { ...filter, offset: offsetIn(query), limit: PAGE_FOLDS }, every);
    const job = fed.data;
    if (job?.is_settled) announce(`The job is over: ${tell(job.counts)}`);
    const mayCancel =
      job?.may_cancel && session.clients.runner && OPEN_STANDINGS.some((name) => job.counts[name]);
    return [
      h("p.crumbs", h("a", { href: link("jobs") }, "Jobs"), " / ", h("span.code", jid)),
      heading(
        job ? h("span.code", job.function, " ", h("span.arguments", job.arguments)) : "Job",
        job && facts(job),
        mayCancel && button("Cancel the job", cancel),
      ),
      problem && notice("bad", problem),
      job ? [outcomes(job, query), returns(job, query, filter)] : h("div.panel", shown(fed)),
    ];
  }

  return { title: `Job ${jid}`, render };
}

function change(view, changes) {
  Object.assign(view, changes);
  redraw();
}

function facts(job) {
  const fact = (label, value) => h("span.fact", `${label} `, h("span.value", value));
  return [
    fact("Target", h("span.code", written(job))),
    fact("By", `${job.user} at ${job.origin}`),
    fact("Issued", time(job.time)),
    fact("TTL", duration(job.ttl)),
    job.is_batch && h("span.fact", "In batches"),
  ];
}

function outcomes(job, query) {
  const toggle = (name, value) => () =>
    refine({ [name]: query[name] === value ? null : value, offset: null });
  const standing = ([name, value]) =>
    choice(
      status(name, h("strong", number(value)), ` ${STANDINGS[name].label.toLowerCase()}`),
      query.standing === name,
      toggle("standing", name),
      { key: name },
    );
  const site = ({ path, counts }) =>
    h(
      "li",
      { key: path, "data-site": siteName(path) },
      h(
        "button.by-site",
        { type: "button", "aria-pressed": query.site === path, onclick: toggle("site", path) },
        h("strong.clipped", siteName(path)),
        bar(counts),
        h("span.note", { "aria-hidden": true }, tell(counts)),
      ),
    );
  const left = sum([...OPEN_STANDINGS, "unread"], (name) => job.counts[name] ?? 0);
  const progress = `Finished on ${number(job.minions - left)} of ${count(job.minions, "minion")}`;
  return panel(
    "Outcomes",
    h("span.note.progress", progress),
    h(
      "div.padded",
      h("div.total", bar(job.counts)),
      h(
        "div.choices",
        { role: "group", "aria-label": "Show only one outcome" },
        present(job.counts).map(standing),
      ),
      job.is_from_below &&
        left > 0 &&
        h("p.note", `The job was issued at ${job.origin}, which reports outcomes once they are final.`),
    ),
    h("ul.sites", { "aria-label": "Show only one site" }, inOrder(job.sites).map(site)),
  );
}
