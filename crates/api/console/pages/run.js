// The form for a job, beside a preview of its targets.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { feed } from "../feed.js";
import { announce, confirm, toast } from "../overlays.js";
import { VERBATIM, button, empty, entries, heading, names, notice, panel, shown, status } from "../parts.js";
import { link, redraw } from "../route.js";
import { targetFields, targetIn, targetOf, waitsForEnter, written } from "../target.js";
import { count, inOrder, number, siteName, sum } from "../words.js";
import { pauseFor } from "./minions.js";

const PREVIEWED_MINIONS = 12;
const SUGGESTIONS = [
  "test.ping",
  "cmd.run",
  "state.apply",
  "state.highstate",
  "state.single",
  "grains.item",
  "pillar.get",
  "pkg.install",
  "pkg.version",
  "service.restart",
  "service.status",
  "disk.usage",
  "saltutil.refresh_pillar",
];

/** It outlives the page, so that a job can follow its dry run, and an ended session loses no typing. */
let draft = {};

export function forgetDraft() {
  draft = {};
}

export function runPage() {
  let [isBusy, problem, linked, previewed] = [false, null, null, null];

  function keep({ target: { name, type, checked, value } }) {
    draft[name] = type === "checkbox" ? checked : value;
    redraw();
  }

  function preview(target) {
    previewed = target;
    redraw();
  }

  async function submit(event, session) {
    event.preventDefault();
    if (isBusy) return;
    const [target, { function: name, arguments: words, batch, ttl }] = [targetOf(event.target), draft];
    const job = {
      ...target,
      function: name.trim(),
      arguments: words,
      test: isStateRun() && draft.test,
      batch,
      ttl,
    };
    [isBusy, problem] = [true, null];
    redraw();
    try {
      // The preview beside the form may be older than the target.
      const found = await get("api/minions", { ...target, preview: true, limit: 0 });
      if (!found.total && !found.has_stock_syndics) problem = "No minion matches the target.";
      else if (await confirm(question(job, found))) follow(await send(job), session);
    } catch (error) {
      problem = error.message;
    }
    isBusy = false;
    redraw();
  }

  function form(session) {
    const input = (name, props) =>
      h("input", {
        ...VERBATIM,
        id: name,
        name,
        value: draft[name] ?? "",
        "aria-describedby": `${name}-help`,
        ...props,
      });
    const field = (name, label, help, control) =>
      h(
        "div.field",
        { key: name },
        h("label", { for: name }, label),
        control,
        h("p.note", { id: `${name}-help` }, help),
      );
    const changed = (target) => preview(waitsForEnter(target) ? null : target);
    return h(
      "form.panel.padded.stack",
      { "aria-label": "Job", onsubmit: (event) => submit(event, session), oninput: keep },
      field(
        "tgt",
        "Target",
        null,
        targetFields(targetIn(draft), changed, { required: true, "data-focus": !draft.tgt }),
      ),
      field(
        "function",
        "Function",
        null,
        input("function", {
          class: "code",
          list: "functions",
          placeholder: "e.g. test.ping",
          required: true,
          "data-focus": true,
        }),
      ),
      h(
        "datalist",
        { id: "functions" },
        SUGGESTIONS.map((name) => h("option", { value: name })),
      ),
      field(
        "arguments",
        "Arguments",
        ["As on the command line: ", h("code", "'df -h' cwd=/srv")],
        input("arguments", { class: "code" }),
      ),
      isStateRun() &&
        h(
          "label.check",
          h("input", { type: "checkbox", name: "test", checked: Boolean(draft.test) }),
          "Dry run: show what would change",
        ),
      h(
        "div.pair",
        field(
          "batch",
          "Batch",
          "So many at a time: 10 or 25%",
          input("batch", { placeholder: "All at once" }),
        ),
        field(
          "ttl",
          "TTL in seconds",
          "How long it may wait to start",
          input("ttl", { placeholder: "60", inputmode: "decimal" }),
        ),
      ),
      problem && notice("bad", problem),
      h("div", h("button.button.primary", { "aria-disabled": isBusy || null }, "Review and run")),
    );
  }

  function targets(session) {
    const target = targetIn(draft);
    if (!target.tgt.trim()) return empty("No target yet", "The minions that it matches appear here.");
    if (!previewed?.tgt.trim()) {
      const later = [
        "This target may compile every minion's pillar. ",
        button("Preview it", () => preview(target), { class: "link" }),
      ];
      return waitsForEnter(target) ? empty("Not previewed", later) : shown({});
    }
    const found = feed(
      "preview",
      "api/minions",
      { ...previewed, preview: true, limit: PREVIEWED_MINIONS },
      pauseFor(previewed),
    );
    return shown(found, (data) => matches(data, previewed, session));
  }

  function render({ session, query }) {
    if (draft.user !== session.user) draft = { user: session.user };
    if (linked !== JSON.stringify(query)) {
      linked = JSON.stringify(query);
      if (query.tgt) Object.assign(draft, targetIn(query));
      previewed = waitsForEnter(targetIn(draft)) ? null : targetIn(draft);
    }
    const closed = !session.may.run
      ? empty(
          "You may not run jobs",
          ["None of your rules in ", h("code", "external_auth"), " names a function."],
          "lock",
        )
      : !session.clients.local_async &&
        empty(
          "Jobs cannot be run from here",
          ["Add ", h("code", "local_async"), " to ", h("code", "netapi_enable_clients"), " at this relay."],
          "lock",
        );
    return [
      heading("Run a job"),
      closed
        ? h("div.panel", closed)
        : h("div.columns", form(session), panel("Targets", null, targets(session))),
    ];
  }

  return { title: "Run a job", render };
}

const isStateRun = () => draft.function?.trim().startsWith("state.") ?? false;

/** A job whose answer was lost may have been issued, and must not be run twice unawares. */
function send(job) {
  return post("api/jobs", job).catch((error) => {
    if (error.status === 0)
      error.message += " The job may have been issued: look among the jobs before you run it again.";
    throw error;
  });
}

function follow({ jid }, { may }) {
  if (may.see_own_jobs || may.see_all_jobs) location.hash = link(`jobs/${jid}`);
  else toast(`Issued as ${jid}. A shared secret does not prove your name, so you may not follow it.`);
}

function absences({ total, sites, has_stock_syndics }) {
  const absent = total - sum(sites, (site) => site.connected);
  return [
    absent > 0 &&
      notice(
        "warn",
        `${count(absent, "minion is", "minions are")} not connected. The job waits for ${absent === 1 ? "it" : "them"}, up to its TTL.`,
      ),
    has_stock_syndics && notice("warn", "Minions below a stock syndic may match too. Only it knows them."),
  ];
}

function question(job, found) {
  const settings = [
    ["Target", written(job)],
    ["Function", job.function],
    ["Arguments", [job.arguments, job.test && "test=True"].filter(Boolean).join(" ")],
    ["Batch", job.batch],
    ["TTL", job.ttl && `${job.ttl} s`],
  ];
  return {
    title: `Run ${job.function} on ${count(found.total, "minion")}?`,
    content: [
      entries(
        settings.filter(([, value]) => value),
        "The job",
      ),
      absences(found),
    ],
    action: "Run",
  };
}

function matches(found, target, session) {
  const { total, sites, minions } = found;
  announce(`${count(total, "minion")} matched`);
  const limit =
    !session.may.run_anywhere &&
    "You see only the minions that your rules cover. A job that matches others is refused.";
  if (!total && !found.has_stock_syndics) return empty("No minion matches", limit);
  const site = ({ path, matched }) =>
    h("li", { key: path }, `${siteName(path)} `, h("strong", number(matched)));
  const minion = ({ id, is_connected }) =>
    status(is_connected ? "good" : "queued", id, !is_connected && h("span.unseen", " (not connected)"));
  return h(
    "div.padded.stack",
    h("p.matched", h("strong", number(total)), total === 1 ? " minion" : " minions"),
    h("ul.tags", { "aria-label": "By site" }, inOrder(sites).map(site)),
    absences(found),
    names(minions, minion),
    total > minions.length && h("a", { href: link("minions", target) }, `See all ${number(total)}`),
    limit && h("p.note", limit),
  );
}
