// Brings the page up to date in place, so that a refresh keeps focus, selections, unsent text and chart legends.
// A kept node takes over its new twin's handlers, which must therefore reach nodes through their event.

const PROPERTIES = ["onclick", "onchange", "onsubmit", "recipe"];
const identify = (node) => `${node.nodeName} ${node.key ?? ""}`;

export function patch(parent, fresh) {
  const spare = Map.groupBy(parent.childNodes, identify);
  const wanted = fresh.map((node) => update(spare.get(identify(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (!old) return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of PROPERTIES) old[name] = fresh[name];
  if (old instanceof HTMLCanvasElement) return old; // its attributes are the chart's
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name) || name === "open") continue;
    if (name === "tabindex" && old === document.activeElement) continue;
    if (name === "style") old.style.cssText = value ?? ""; // the page's policy forbids setting the attribute
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patch(old, [...fresh.childNodes]);
  return old;
}
