// What a minion returned: text, or a state run with its changes and diffs.

import { h } from "../dom.js";
import { button, notice, output, status } from "../parts.js";
import { redraw } from "../route.js";
import { count } from "../words.js";

// A diff with more runs of added and removed lines shows the rest without colour.
const MAX_DIFF_RUNS = 1000;
const NAMELESS_HEADER = /^--- *\n\+\+\+ *\n/;

const VERDICTS = {
  failed: ["bad", "Failed"],
  pending: ["warn", "Would change"],
  changed: ["running", "Changed"],
  clean: ["good", "Unchanged"],
};

/** `view.showsClean` says whether states that changed nothing are listed too. */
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
  const toggle = () => {
    view.showsClean = !view.showsClean;
    redraw();
  };
  return [
    h(
      "ol.states",
      states.map((state, index) => (view.showsClean || !isQuiet(state)) && stateItem(state, index)),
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
  for (const line of text.replace(NAMELESS_HEADER, "").split(/(?<=\n)/)) {
    isInHunk ||= line.startsWith("@@");
    const isHeader = !isInHunk && /^(---|\+\+\+)/.test(line);
    const marked = isHeader ? "span.hunk" : { "+": "ins", "-": "del", "@": "span.hunk" }[line[0]];
    const tag = (runs.length < MAX_DIFF_RUNS && marked) || "span";
    if (runs.at(-1)?.tag === tag) runs.at(-1).text += line;
    else runs.push({ tag, text: line });
  }
  return h(
    "code.diff",
    runs.map(({ tag, text }) => h(tag, text)),
  );
}
