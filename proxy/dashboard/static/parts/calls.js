// What a call's record says of how it went.

export const isMiss = (call) => call.reset !== "none" && !call.failed && !call.own;
export const isPrevented = (call) => call.reset === "none" && call.received_reset !== "none" && !call.failed;
export const hasCompacted = (call) => ["done", "adopted"].includes(call.compaction);
export const inputOf = ({ usage }) => usage.plain + usage.cache_read + usage.cache_write;

/** A label and its tone. */
export function outcomeOf(call) {
  if (call.failed) return [call.status >= 300 ? `failed, ${call.status}` : "failed", "bad"];
  if (call.own) return [call.identity || call.purpose, "muted"];
  if (call.ending === "cached") return ["from the response cache", "good"];
  if (call.reset === "cold_start") return ["first request", "muted"];
  if (call.reset === "compaction") return ["compacted", "violet"];
  if (isMiss(call)) return [call.reset, "warn"];
  return [isPrevented(call) ? "miss prevented" : "held", "good"];
}
