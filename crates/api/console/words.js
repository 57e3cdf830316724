// Numbers, times and outcomes, in words.

const NUMBER = new Intl.NumberFormat("en");
const NATURAL = new Intl.Collator("en", { numeric: true });
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

/** In the order of a bar: what is over, then what is not. */
export const STANDINGS = {
  succeeded: { label: "Succeeded" },
  failed: { label: "Failed" },
  interrupted: { label: "Interrupted", meaning: "The job started, and the minion died before it finished." },
  expired: {
    label: "Expired",
    meaning: "The job did not reach the minion within its TTL, and will never start.",
  },
  cancelled: {
    label: "Cancelled",
    meaning: "The job was withdrawn before it started, and will never start.",
  },
  running: { label: "Running", meaning: "The job has started, and has not returned yet." },
  unknown: {
    label: "Unknown",
    meaning: "There is no news of the minion. The job may have run, or may still start.",
  },
  queued: {
    label: "Queued",
    meaning: "The job starts once the minion is in reach and its turn has come, within the TTL.",
  },
  unread: { label: "Loading", meaning: "The relay is still reading these outcomes from its job cache." },
};

export const number = (value) => NUMBER.format(value);

export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

export const siteName = (path) => path.split("/").at(-1);

/** `dc2` before `dc10`, and each site before those below it. */
export function inOrder(sites) {
  const key = ({ path }) => path.replaceAll("/", " ");
  return sites.toSorted((one, other) => NATURAL.compare(key(one), key(other)));
}

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export function milliseconds(seconds) {
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

/** In the browser's time zone. The date is left out if it is today's. */
export function moment(unixMillis) {
  const time = new Date(unixMillis);
  const isToday = time.toDateString() === new Date().toDateString();
  return time.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
}

/** The counts that are not zero, as `[standing, count]`. */
export function present(counts) {
  return Object.keys(STANDINGS)
    .filter((name) => counts[name])
    .map((name) => [name, counts[name]]);
}

export function tell(counts) {
  return present(counts)
    .map(([name, value]) => `${number(value)} ${STANDINGS[name].label.toLowerCase()}`)
    .join(", ");
}
