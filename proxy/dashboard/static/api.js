// Calls to the admin API, with the token that this tab holds.

import { withQuery } from "./address.js";

const PATIENCE_MS = 60_000;
let reads = new AbortController();

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

/** Frees the browser's few connections of what an earlier page is still waiting for. */
export function cancelReads() {
  reads.abort();
  reads = new AbortController();
}

export async function get(path, query) {
  const signal = AbortSignal.any([reads.signal, AbortSignal.timeout(PATIENCE_MS)]);
  return (await call(path, query, { signal })).json();
}

export async function send(method, path, query, body) {
  const options = { method, body: JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE_MS) };
  return (await call(path, query, options)).json();
}

export async function call(path, query, options) {
  const headers = token.get() ? { authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(withQuery(`v1/${path}`, query), { headers, ...options }).catch((error) => {
    const what = error.name === "TimeoutError" ? "did not answer in time." : "cannot be reached. Is it running?";
    throw new ApiError(0, `prefixd ${what}`);
  });
  if (response.ok) return response;
  const { detail, error } = await response.json().catch(() => ({}));
  const message = error?.message ?? detail?.[0]?.msg ?? detail ?? `The proxy answered ${response.status}.`;
  throw new ApiError(response.status, message);
}
