// The job cache, newest first.

import { h } from "../dom.js";
import { feed } from "../feed.js";
import { bar, button, empty, finder, heading, shown, table, time } from "../parts.js";
import { link, refine } from "../route.js";
import { written } from "../target.js";
import { count, tell } from "../words.js";

const POLL_MS = 2000;
const PAGE_ROWS = 25;
const COLUMNS = [
  ["Job"],
  ["Target", "wide"],
  ["User", "wider"],
  ["Issued", "wide"],
  ["Outcomes", "outcomes"],
];

export function jobsPage() {
  /** The `before` of each page that led here. */
  const trail = [];

  function turn(query, next) {
    if (!query.before && !next) return null;
    const older = () => {
      trail.push(query.before);
      refine({ before: next });
    };
    return h(
      "nav.pager",
      { "aria-label": "Pages of jobs" },
      button("Newer", () => refine({ before: trail.pop() }), { isOff: !query.before }),
      button("Older", older, { isOff: !next }),
    );
  }

  function render({ session, query }) {
    const { find, before } = query;
    if (!before) trail.length = 0;
    const list = ({ jobs, next }) => [
      jobs.length || !(find || next || before)
        ? jobsTable(jobs, session)
        : empty(
            "No job matches",
            next && "The search has not come to the end of the job cache. Older goes on with it.",
          ),
      turn(query, next),
    ];
    return [
      heading(
        "Jobs",
        session.may.see_all_jobs ? "Issued at this relay or below it" : "Those that you issued at this relay",
        finder("Function, target, user or id", query),
      ),
      h("div.panel", shown(jobsFeed({ find, before, limit: PAGE_ROWS }), list)),
    ];
  }

  return { title: "Jobs", render };
}

export const jobsFeed = (query) => feed("jobs", "api/jobs", query, POLL_MS);

export function jobsTable(jobs, session) {
  if (jobs.length) return table("Jobs", COLUMNS, jobs.map(row));
  return empty(
    "No jobs yet",
    session.may.run && [h("a", { href: link("run") }, "Run one"), ", here or on the command line."],
  );
}

function row(job) {
  const name = [h("strong", job.function), " ", h("span.note", job.arguments)];
  return h(
    "tr",
    { key: job.jid },
    h("td.clipped.code", job.may_read ? h("a.plain", { href: link(`jobs/${job.jid}`) }, name) : name),
    h("td.clipped.code.wide", written(job)),
    h("td.clipped.wider", job.user),
    h("td.clipped.wide", time(job.time)),
    h(
      "td.outcomes",
      job.counts
        ? h(
            "div.inline",
            bar(job.counts),
            h("span.note.clipped", { "aria-hidden": true, title: tell(job.counts) }, tell(job.counts)),
          )
        : h("span.note", job.minions ? count(job.minions, "minion") : "–"),
    ),
  );
}
