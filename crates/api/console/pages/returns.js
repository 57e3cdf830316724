// What a minion returned: text, or a state run with its changes and diffs.

import { h } from "../dom.js";
import { button, notice, output, pager, status } from "../parts.js";
import { redraw } from "../route.js";
import { count } from "../words.js";

const PAGE_STATES = 50;
// A diff with more runs of added and removed lines shows the rest without colour.
const MAX_DIFF_RUNS = 1000;
const NAMELESS_HEADER = /^--- *\n+\+\+\+ *\n+/;
const HUNK_HEADER = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/;
const NO_NEWLINE = "\\ No newline at end of file\n";
const STILL_JOINED = "\\ No newline at end of file: the line above runs on into the first added one\n";

const VERDICTS = {
  failed: ["bad", "Failed"],
  pending: ["warn", "Would change"],
  changed: ["running", "Changed"],
  clean: ["good", "Unchanged"],
};

/** `view.showsClean` says whether unchanged states are listed too, and `view.firstState` which page of them. */
export function showReturn({ text, states, is_cut }, jid, view) {
  return [
    states ? stateRun(states, view) : text ? output(text, "Return") : h("p.note", "The return is empty."),
    is_cut &&
      notice(
        "warn",
        "This is too long to show whole. ",
        h("code", `brine run jobs.lookup_jid ${jid}`),
        " has all of it.",
      ),
  ];
}

function stateRun(states, view) {
  const isQuiet = (state) => state.verdict === "clean" && !state.warnings;
  const quiet = states.filter(isQuiet).length;
  const turn = (offset) => {
    view.firstState = offset;
    redraw();
  };
  const toggle = () => {
    view.showsClean = !view.showsClean;
    turn(0);
  };
  const listed = [...states.entries()].filter(([, state]) => view.showsClean || !isQuiet(state));
  const hasFailed = ([, state]) => state.verdict === "failed";
  const isReordered = listed.length > PAGE_STATES && listed.some(hasFailed);
  if (isReordered) listed.sort((one, other) => hasFailed(other) - hasFailed(one));
  const offset = view.firstState ?? 0;
  return [
    isReordered && h("p.note", "Failed states come first."),
    pager("states", listed.length, offset, PAGE_STATES, turn),
    h(
      "ol.states",
      listed.slice(offset, offset + PAGE_STATES).map(([index, state]) => stateItem(state, index)),
    ),
    quiet > 0 &&
      button(`${view.showsClean ? "Hide" : "Show"} ${count(quiet, "unchanged state")}`, toggle, {
        class: "link",
        "aria-expanded": Boolean(view.showsClean),
      }),
  ];
}

function stateItem(state, index) {
  const [tone, verdict] = VERDICTS[state.verdict];
  return h(
    "li",
    { key: index, class: tone },
    h(
      "div.line",
      h(
        "span.code",
        h("strong", state.id),
        " ",
        h("span.note", state.function, state.name !== state.id && ` ${state.name}`),
      ),
      status(tone, verdict),
    ),
    state.comment && h("p.comment", state.comment),
    state.warnings && notice("warn", state.warnings),
    state.diff && output(diff(state.diff), `Diff of ${state.id}`),
    state.changes && output(state.changes, `Changes of ${state.id}`),
  );
}

function diff(text) {
  const runs = [];
  let isInHunk = false;
  for (const line of parted(text.replace(NAMELESS_HEADER, "").split(/(?<=\n)/))) {
    isInHunk ||= line.startsWith("@@");
    const isHeader = !isInHunk && /^(---|\+\+\+)/.test(line);
    const marked = isHeader || /^[@\\]/.test(line) ? "span.hunk" : { "+": "ins", "-": "del" }[line[0]];
    const tag = (runs.length < MAX_DIFF_RUNS && marked) || "span";
    if (runs.at(-1)?.tag === tag) runs.at(-1).text += line;
    else runs.push({ tag, text: line });
  }
  return h(
    "code.diff",
    runs.map(({ tag, text }) => h(tag, text)),
  );
}

/**
 * Where the old file has no final newline, Salt's diffs run its last line into the first added one: `-old+new`.
 * The last hunk then has one line less than its header says.
 */
function parted(lines) {
  const start = lines.findLastIndex((line) => HUNK_HEADER.test(line));
  const at = lines.findLastIndex((line) => line.startsWith("-"));
  if (start < 0 || at < start) return lines;
  const [, before = 1, after = 1] = lines[start].match(HUNK_HEADER);
  const missing = (wanted, mark) =>
    wanted - lines.slice(start).filter((line) => line[0] === " " || line[0] === mark).length;
  if (missing(before, "-") !== 0 || missing(after, "+") !== 1) return lines;
  const line = lines[at];
  // Of several plus signs, the seam is known only if the line is the same on both sides.
  const middle = Math.floor(line.length / 2);
  const isTwice = line.replace(/\n$/, "") === `-${line.slice(1, middle)}+${line.slice(1, middle)}`;
  const seam = isTwice ? middle : line.indexOf("+") === line.lastIndexOf("+") ? line.indexOf("+") : -1;
  return seam < 0
    ? lines.toSpliced(at, 1, line.replace(/\n?$/, "\n"), STILL_JOINED)
    : lines.toSpliced(at, 1, `${line.slice(0, seam)}\n`, NO_NEWLINE, line.slice(seam));
}
