// What the model was sent in place of the history that a compaction took out.

import { checkpointLink } from "../address.js";
import { get } from "../api.js";
import { el, muted } from "../dom.js";
import { plural } from "../format.js";

const GONE = 410;

export const loadDigest = ({ plan, tenant, time }) =>
  get(`plans/${plan}/digest`, { tenant, time }).catch((error) => {
    if (error.status !== GONE) throw error;
    return { isGone: true };
  });

export function digestSection({ tenant, changes }, { isGone, digest, native, start, end, stubs = [], checkpoint }) {
  const saved = checkpoint || changes.find((change) => change.checkpoint)?.checkpoint;
  const replaced = end > start && `In place of ${plural(end - start, "message")}. `;
  const stub = ({ message, text }) => `Message ${message}: ${text}`;
  return el(
    "section.part",
    { key: "digest" },
    el("div", el("h3", "The digest that the model was sent"),
      muted(replaced, saved && el("a", { href: checkpointLink(saved, tenant) }, "Open the checkpoint with the original"))),
    isGone && muted("It is not on record: it has expired, or an earlier release made it."),
    native && muted("The provider compacted this history itself, in a form that prefixd cannot read."),
    digest && el("pre.digest", { tabIndex: 0 }, digest),
    stubs.length && el("details", { open: !digest }, el("summary", `${plural(stubs.length, "part")} replaced by a stub`),
      el("pre.digest", { tabIndex: 0 }, stubs.map(stub).join("\n"))),
  );
}
