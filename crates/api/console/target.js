// A target, as the search for minions and the form for a job both take it.

import { h } from "./dom.js";
import { VERBATIM, afterTyping } from "./parts.js";

/** By `tgt_type`: a name, an example, and the option of `brine exec`. */
const KINDS = new Map([
  ["glob", ["Glob", "web*.eu", ""]],
  ["compound", ["Compound", "G@role:web and not C@us", "-C"]],
  ["list", ["List", "web1.eu, db1.us", "-L"]],
  ["pcre", ["Regex", "(web|db)\\d+", "-E"]],
  ["grain", ["Grain", "os:Debian", "-G"]],
  ["grain_pcre", ["Grain regex", "os:(Debian|Ubuntu)", "-P"]],
  ["pillar", ["Pillar", "role:web*", "-I"]],
  ["pillar_pcre", ["Pillar regex", "role:(web|db)", "-J"]],
  ["ipcidr", ["Subnet", "192.0.2.0/24", "-S"]],
  ["nodegroup", ["Nodegroup", "databases", "-N"]],
]);

export function targetIn({ tgt = "", tgt_type }) {
  return { tgt, tgt_type: KINDS.has(tgt_type) ? tgt_type : "glob" };
}

/** The target that is this minion alone, whatever its id looks like. */
export function only(id) {
  return { tgt: id.replace(/[[*?]/g, "[$&]"), tgt_type: "glob" };
}

/** As `brine exec` would take it. */
export function written({ tgt, tgt_type, tgt_sites }) {
  return [tgt_sites && `--site ${tgt_sites}`, KINDS.get(tgt_type)?.[2], tgt].filter(Boolean).join(" ");
}

/** A target of pillar compiles every minion's, so it is not tried while it is typed. */
export function waitsForEnter({ tgt, tgt_type }) {
  return (
    tgt_type.startsWith("pillar") ||
    tgt_type === "nodegroup" ||
    (tgt_type === "compound" && /[IJN]\W?@/.test(tgt))
  );
}

export function targetOf(form) {
  return { tgt: form.elements.tgt.value, tgt_type: form.elements.tgt_type.value };
}

/** For use in a form. `changed` gets the target when the typing pauses. */
export function targetFields(target, changed, props) {
  const oninput = ({ target: { form } }) => afterTyping(form, () => changed(targetOf(form)));
  const option = ([kind, [label]]) => h("option", { value: kind }, label);
  const placeholder = `e.g. ${KINDS.get(target.tgt_type)[1]}`;
  return h(
    "div.target",
    h(
      "select",
      { name: "tgt_type", "aria-label": "Kind of target", value: target.tgt_type, oninput },
      [...KINDS].map(option),
    ),
    h("input.code", {
      ...VERBATIM,
      id: "tgt",
      name: "tgt",
      placeholder,
      value: target.tgt,
      oninput,
      ...props,
    }),
  );
}
