// The dialogs that add, correct and delete a memory. They stand outside the page, so a refresh leaves them alone.

import { get, send } from "../api.js";
import { $, el, muted, withCode } from "../dom.js";

const TYPES = ["project", "user", "reference", "feedback"];

export const textOf = ({ body, sections = [] }) => [body, ...sections.map(({ text }) => `Update: ${text}`)].join("\n\n");

export function addMemory(knownTenant) {
  const tenants = el("datalist", { id: "tenants" });
  const owner = el("input", { name: "tenant", required: true, autocomplete: "off", defaultValue: knownTenant ?? "" });
  owner.setAttribute("list", "tenants");
  const suggest = ({ tenants: known }) => {
    tenants.append(...known.map((row) => new Option(row.tenant)));
    if (known.length === 1) owner.defaultValue ||= known[0].tenant;
  };
  get("tenants", { hours: 1 }).then(suggest, () => {}); // the form works without suggestions
  const fields = [
    factFields({ title: "", body: "", type: TYPES[0], tags: [] }),
    field("Tenant", owner),
    tenants,
    field("Project (empty for all projects)", el("input", { name: "project", maxLength: 256 })),
  ];
  ask("Add a memory", fields, "Save", (typed) =>
    send("POST", "memories", { tenant: typed.tenant.trim() }, { ...readFact(typed), project: typed.project.trim() || null }));
}

export function correctMemory(memory) {
  const fields = [muted("The old text is kept as superseded, and is no longer recalled."), factFields({ ...memory, body: textOf(memory) })];
  ask("Correct a memory", fields, "Save", (typed) =>
    send("POST", "memories", { tenant: memory.tenant }, { ...readFact(typed), supersedes: [memory.id] }));
}

export function deleteMemory({ id, tenant, title }) {
  ask("Delete this memory?", [el("p", title), muted("This cannot be undone.")], "Delete", () => send("DELETE", `memories/${id}`, { tenant }));
}

const field = (label, control) => el("label", el("span", label), control);

const factFields = ({ title, body, type, tags }) => [
  field("Title", el("input", { name: "title", required: true, maxLength: 256, defaultValue: title })),
  field("Text", el("textarea", { name: "body", required: true, rows: 6, defaultValue: body })),
  field("Type", el("select", { name: "type" }, TYPES.map((name) => new Option(name, name, false, name === type)))),
  field("Tags (separated by commas)", el("input", { name: "tags", defaultValue: tags.join(", ") })),
];

const readFact = ({ title, body, type, tags }) => ({ title, body, type, tags: tags.split(",") });

/** After a refusal the dialog stays open, with all that was typed. */
function ask(heading, fields, verb, act) {
  const dialog = $("dialog");
  const problem = el("p.bad", { role: "alert" });
  let isSending = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isSending) return;
    isSending = true;
    try {
      await act(Object.fromEntries(new FormData(event.target)));
      dialog.close();
      dispatchEvent(new Event("outdated"));
    } catch (error) {
      problem.replaceChildren(...withCode(error.message));
    }
    isSending = false;
  };
  const cancel = el("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = el("div.row", cancel, el(verb === "Delete" ? "button.danger" : "button.primary", verb));
  dialog.replaceChildren(el("form", { onsubmit }, el("h2", { id: "dialog-title" }, heading), fields, problem, buttons));
  dialog.showModal();
}
