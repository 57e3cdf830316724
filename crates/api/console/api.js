// Requests to the relay. The token is kept for this tab alone, and travels in a header, never in a cookie.

import { redraw, withQuery } from "./route.js";

const TOKEN = "brine-token";
const TIMEOUT_MS = 60_000;

export const login = { token: sessionStorage.getItem(TOKEN), hasExpired: false };

export class Failure extends Error {
  /** A `status` of 0 means that the relay did not answer. */
  constructor(status, message, isDenied = false) {
    super(message);
    Object.assign(this, { status, isDenied });
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export const get = (path, query, signal) => send(withQuery(path, query), { signal });

export const post = (path, body = {}) => send(path, { method: "POST", body: JSON.stringify(body) });

export async function signIn(credentials) {
  const answer = await post("../login", credentials);
  setToken(answer.return[0].token);
}

/** The tab forgets the token even if the relay cannot be told. */
export async function signOut() {
  try {
    await post("../logout");
  } finally {
    setToken(null);
  }
}

function setToken(token, hasExpired = false) {
  Object.assign(login, { token, hasExpired });
  if (token) sessionStorage.setItem(TOKEN, token);
  else sessionStorage.removeItem(TOKEN);
  redraw();
}

async function send(url, { signal, ...options }) {
  const { token } = login;
  const headers = { Accept: "application/json", "Content-Type": "application/json" };
  if (token) headers["X-Auth-Token"] = token;
  signal = AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), signal].filter(Boolean));
  let response, text;
  try {
    response = await fetch(url, { ...options, headers, signal, credentials: "omit" });
    text = await response.text();
    if (response.ok) return JSON.parse(text);
  } catch {
    throw new Failure(0, "The relay does not answer.");
  }
  const isDenied = response.headers.get("X-Brine-Denied") === "rights";
  if (response.status === 401 && !isDenied && token && token === login.token) setToken(null, true);
  throw new Failure(response.status, reason(response, text), isDenied);
}

/** A proxy on the way may answer with a page of its own. */
function reason(response, text) {
  const isOurs = response.headers.get("Content-Type") === "application/json";
  return (isOurs && JSON.parse(text).return) || `The relay answered with the status ${response.status}.`;
}
