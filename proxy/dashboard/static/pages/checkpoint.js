// What one checkpoint holds.

import { checkpointLink, conversationLink, ownerIn } from "../address.js";
import { call, get } from "../api.js";
import { $, callout, card, el, facts, muted, title } from "../dom.js";
import { count, moment, plural } from "../format.js";

export async function checkpointPage({ id, query }) {
  const found = await get(`checkpoints/${id}`, ownerIn(query));
  const { fuller, previous, tenant } = found;
  const onclick = () => download(found).catch((error) => ($("#problem").textContent = error.message));
  const content = [
    title(["Checkpoint ", found.id], "The conversation as the client sent it, saved before it was compacted.",
      el("button.primary", { onclick }, "Download the original")),
    fuller && callout("info", "A fuller checkpoint exists",
      `It has these ${plural(found.count, "message")} and ${count(fuller.count - found.count)} later ones. `,
      el("a", { href: checkpointLink(fuller.id, tenant) }, "Open the fuller one")),
    card("What it holds", "",
      facts([
        ["Conversation", el("a.id", { href: conversationLink(found) }, found.conversation)],
        ["Saved", moment(found.time)],
        ["Reason", found.reason],
        ["Model", `${found.model} (${found.dialect})`],
        ["History", `${plural(found.count, "message")}, of which ${count(found.count - found.start)} are new here`],
        ["Previous", previous && el("a.id", { href: checkpointLink(previous, tenant) }, previous)],
      ]),
      muted("In a terminal: ", el("code", `prefixd checkpoints show ${found.id}`)),
      el("p.bad", { id: "problem", role: "alert" })),
  ];
  return { name: `Checkpoint ${found.id}`, content };
}

/** A plain link could not carry the token. */
async function download({ id, tenant }) {
  const response = await call(`checkpoints/${id}/export`, { tenant });
  const href = URL.createObjectURL(await response.blob());
  el("a", { href, download: `checkpoint-${id}.json` }).click();
  URL.revokeObjectURL(href);
}
