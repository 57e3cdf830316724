// Where the user is: `#/jobs/JID?site=eu`. Searches and pages are part of it, so any view can be linked to.

export function here() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { path: path.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Leaves out what is empty. */
export function withQuery(path, query = {}) {
  const text = new URLSearchParams(
    Object.entries(query).filter(([, value]) => value != null && value !== ""),
  );
  return text.size ? `${path}?${text}` : path;
}

export function link(path, query) {
  return withQuery(`#/${path}`, query);
}

/** Changes the query of this page, with no new entry in the browser's history. */
export function refine(changes) {
  const { path, query } = here();
  history.replaceState(null, "", link(path.join("/"), { ...query, ...changes }));
  redraw();
}

export function redraw() {
  dispatchEvent(new Event("redraw"));
}
