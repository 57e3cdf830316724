// Data that a page asks for while it is drawn. A feed lives for as long as each redraw asks for it.

import { get } from "./api.js";
import { redraw, withQuery } from "./route.js";

const RETRY_MS = 3000;
// A relay that is slow to answer is asked less often.
const REST_FACTOR = 3;

const feeds = new Map();
const asked = new Set();

/**
 * Gives `{data, error, isCurrent, willRetry}`. When the query changes, the old data stays until the new has come.
 * `every` is the pause between requests in milliseconds, or makes one of the data. With none it asks until it
 * has an answer, and with `false` just once.
 */
export function feed(name, path, query = {}, every = null) {
  if (!feeds.has(name)) feeds.set(name, new Feed());
  asked.add(name);
  return feeds.get(name).follow(withQuery(path, query), every);
}

/** Call it after each redraw. */
export function dropUnusedFeeds() {
  for (const [name, unused] of feeds) {
    if (asked.has(name)) continue;
    unused.stop();
    feeds.delete(name);
  }
  asked.clear();
}

export function reload(...names) {
  for (const name of names) feeds.get(name)?.load();
}

/** The failure of some feed that still shows its last data. */
export function outage() {
  return [...asked].map((name) => feeds.get(name)).find((it) => it.data && it.error)?.error;
}

class Feed {
  data = null;
  error = null;
  isCurrent = false;
  isDue = false;

  follow(url, every) {
    this.every = every;
    if (url !== this.url) {
      Object.assign(this, { url, isCurrent: false });
      if (this.error) Object.assign(this, { data: null, error: null });
      this.load();
    }
    return this;
  }

  stop() {
    clearTimeout(this.timer);
    this.request?.abort();
    this.isDue = false;
  }

  async load() {
    this.stop();
    const [{ signal }, start] = [(this.request = new AbortController()), performance.now()];
    const news = await get(this.url, {}, signal).then(
      (data) => ({ data, error: null }),
      (error) => ({
        data: error.mayPass && this.isCurrent && this.every !== false ? this.data : null,
        error,
      }),
    );
    if (signal.aborted) return;
    Object.assign(this, news, { isCurrent: true });
    const pause = this.pause();
    if (pause)
      this.timer = setTimeout(() => this.poll(), Math.max(pause, REST_FACTOR * (performance.now() - start)));
    redraw();
  }

  get willRetry() {
    return this.error?.mayPass && this.every !== false;
  }

  pause() {
    if (this.error) return this.willRetry && RETRY_MS;
    return typeof this.every === "function" ? this.every(this.data) : this.every;
  }

  poll() {
    if (document.hidden) this.isDue = true;
    else this.load();
  }
}

document.addEventListener("visibilitychange", () => {
  for (const waiting of feeds.values()) if (waiting.isDue) waiting.poll();
});
