// Builds and updates the page. Strings only ever become text nodes and attribute values, never markup.

import { count } from "./format.js";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Changes only what differs, so that focus, selection and scrolling outlive each refresh.
export const show = (parent, ...children) => adopt(parent, h("div", null, children));

function adopt(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, place) => {
    const present = old.childNodes[place];
    if (!present) old.append(node);
    else if (present.nodeName !== node.nodeName || present.dataset?.key !== node.dataset?.key) present.replaceWith(node);
    else if (node.nodeType !== Node.TEXT_NODE) update(present, node);
    else if (present.data !== node.data) present.data = node.data;
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function update(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  old.onclick = fresh.onclick;
  adopt(old, fresh);
}

export function complain(id, text) {
  const banner = document.getElementById(id);
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !text;
}

// Makes a handler that shows a refusal, and refreshes the page afterwards.
export const acting = (action) => async (event) => {
  event.preventDefault();
  try {
    await action(event);
    complain("trouble", "");
  } catch (error) {
    complain("trouble", error.message);
  }
  dispatchEvent(new Event("refresh"));
};

export const button = (label, action, question) =>
  h("button", { type: "button", onclick: acting(() => (!question || confirm(question)) && action()) }, label);

export const form = (label, action, ...fields) =>
  h("form", { class: "row", onsubmit: acting((event) => action(Object.fromEntries(new FormData(event.target)))) },
    fields, h("button", { type: "submit" }, label));

export const field = (label, attributes, kind) => h("label", { class: kind }, label, h("input", attributes));
export const choice = (label, name, options) =>
  h("label", null, label, h("select", { name }, options.map((option) => h("option", null, option))));

export const card = (title, extras, ...content) =>
  h("section", { class: "card" }, h("div", { class: "row" }, h("h2", null, title), extras), content);
export const empty = (text, command) => h("p", { class: "empty" }, text, command && h("code", null, command));
export const faint = (...text) => h("span", { class: "faint" }, text);
export const state = (name) => h("span", { class: `state ${name}` }, name);

export const tiles = (figures) =>
  h("dl", { class: "tiles" }, Object.entries(figures).map(([name, value]) =>
    h("div", { class: "card" }, h("dt", { class: "faint" }, name), h("dd", null, value))));

// Each column is its title, a function that gives a row's cell, and optionally a class.
export const table = (rows, keyOf, ...columns) =>
  h("table", null,
    h("thead", null, h("tr", null, columns.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title)))),
    h("tbody", null, rows.map((row) =>
      h("tr", { "data-key": keyOf(row) }, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)))))));

export function progress(job) {
  let start = 0;
  const parts = ["succeeded", "failed", "cancelled", "skipped", "running"].map((name) => {
    const width = job[name] ? Math.max((100 * job[name]) / job.total, 0.6) : 0;
    start += width;
    return svg("rect", { class: name, x: `${Math.min(start, 100) - width}%`, width: `${width}%`, height: "100%" });
  });
  const label = `${count(job.succeeded)} of ${count(job.total)} succeeded`;
  return svg("svg", { class: "bar", role: "img", "aria-label": label }, parts);
}
