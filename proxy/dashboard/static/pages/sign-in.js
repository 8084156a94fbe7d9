// Asks for a token, after the API has answered 401.

import { token } from "../api.js";
import { el, withCode } from "../dom.js";
import { oneFieldForm } from "../parts/controls.js";

const FIELD = { type: "password", autocomplete: "off", ariaLabel: "Token", required: true, pattern: "[ -~]+", id: "token" };

export function signInPage(error) {
  const refused = token.get() !== null;
  token.forget();
  const submit = (typed, form) => {
    token.set(typed);
    form.reset();
    dispatchEvent(new Event("outdated"));
  };
  const form = el(
    "section.card.narrow",
    el("h1", "Sign in"),
    el("p", "Use the read token, the admin token or a proxy key. It is kept until you sign out or close this tab."),
    oneFieldForm(FIELD, "Sign in", submit),
    refused && el("p.bad", { role: "alert" }, "That token was refused. ", withCode(error.message)),
  );
  return { name: "Sign in", content: [form] };
}
