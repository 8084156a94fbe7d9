// What the overview says before the first request.

import { el, muted, withCode } from "../dom.js";

export function welcome({ require_proxy_key: needsKey }) {
  const origin = new URL("..", location.href).href.replace(/\/$/, "");
  const key = needsKey
    ? "Point a client at this proxy, with a proxy key. Send that in the header `x-prefixd-key` beside the provider's API key, or as the API key if prefixd holds the provider's."
    : "Point a client at this proxy and keep its API key as it is.";
  return el(
    "section.card.narrow",
    { key: "welcome" },
    el("h1", "No requests yet"),
    el("p", withCode(key), " Its savings, hit rate and the cause of every miss will appear here."),
    el("pre", `export OPENAI_BASE_URL=${origin}/v1\nexport ANTHROPIC_BASE_URL=${origin}`),
    muted(withCode("To watch without changing any request, serve with `--mode observe`. Without an API key, try `prefixd demo`.")),
  );
}
