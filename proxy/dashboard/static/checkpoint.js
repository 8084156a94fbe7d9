import { fetchOk, get, link } from "./api.js";
import { card, el, facts, muted, title } from "./dom.js";
import { count, moment, plural } from "./format.js";

export async function checkpointPage({ id, query }) {
  const found = await get(`checkpoints/${id}`, { tenant: query.of ?? query.tenant });
  const to = (page, name) => el("a.id", { href: link(`${page}/${name}`, { of: found.tenant }) }, name);
  const problem = el("p.bad", { role: "alert" });
  const onclick = () => download(found).catch((error) => (problem.textContent = error.message));
  return [
    title(["Checkpoint ", found.id], "The conversation as the client sent it, saved before it was compacted.",
      el("button", { onclick }, "Download the original")),
    card("What it holds", "",
      facts([
        ["Conversation", to("conversation", found.conversation)],
        ["Saved", moment(found.time)],
        ["Reason", found.reason],
        ["Model", `${found.model} (${found.dialect})`],
        ["History", `${plural(found.count, "message")}, of which ${count(found.count - found.start)} are new here`],
        ["Previous", found.previous && to("checkpoint", found.previous)],
      ]),
      muted("In a terminal: ", el("code", `prefixd checkpoints show ${found.id}`)),
      problem),
  ];
}

/** A plain link could not carry the token. */
async function download({ id, tenant }) {
  const response = await fetchOk(`checkpoints/${id}/export`, { tenant });
  const href = URL.createObjectURL(await response.blob());
  el("a", { href, download: `checkpoint-${id}.json` }).click();
  URL.revokeObjectURL(href);
}
