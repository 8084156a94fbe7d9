// One request. A failed one may have no conversation to be shown in.

import { callKey, conversationLink, ownerIn } from "../address.js";
import { el, title } from "../dom.js";
import { moment } from "../format.js";
import { explanation, loadCall } from "../parts/explanation.js";

export async function requestPage({ id, query }, status) {
  const call = await loadCall(id, { ...ownerIn(query), time: query.time });
  const open = call.conversation && el("a.button", { href: conversationLink(call, callKey(call)) }, "Open its conversation");
  return {
    name: `Request ${call.plan}`,
    content: [
      title(`Request of ${moment(call.time)}`, `${call.model} on ${call.upstream} · ${call.dialect} · tenant ${call.tenant}`, open),
      el("section.card.explanation", explanation(call, status.settings)),
    ],
  };
}
