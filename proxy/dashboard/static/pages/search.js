// What the search box found. A single result opens at once.

import { conversationLink, requestLink } from "../address.js";
import { get } from "../api.js";
import { card, el, muted, title, withCode } from "../dom.js";
import { plural } from "../format.js";
import { conversationTable } from "./conversations.js";

export async function searchPage({ query }, { settings }) {
  const { q = "" } = query;
  const { plan, conversations, more } = await get("search", { q });
  if (plan || conversations.length === 1) return location.replace(plan ? requestLink(plan) : conversationLink(conversations[0]));
  const found = conversations.length
    ? card("Conversations of this session", more && `The newest ${conversations.length}`, conversationTable(conversations))
    : card(
      "Nothing was found",
      `Calls are kept for ${plural(settings.journal_days, "day")}. The box takes one of these, whole:`,
      el("ul", [
        "A plan id, from a response's `x-prefixd-plan` header or the log.",
        "A conversation id, from `x-prefixd-conversation`.",
        "The name that the application sent in `x-prefixd-session`, in the same case. Only its hash is stored, so a part of it finds nothing.",
      ].map((text) => el("li", withCode(text)))),
      query.tenant && muted("Other tenants were not searched."),
    );
  return { name: `Search for ${q}`, content: [title(`Search for “${q}”`), found] };
}
