// Making and updating elements, and writing numbers. A string only ever becomes a text node or an
// attribute's value, so names and rows cannot become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) setAttribute(element, name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

// The page's policy allows styles only through the object model.
function setAttribute(element, name, value) {
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value === true ? "" : value);
}

const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const s = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const HANDLERS = [
  "onclick",
  "onsubmit",
  "onkeydown",
  "onwheel",
  "onpointerdown",
  "onpointermove",
  "onpointerup",
  "onpointerleave",
  "onclose",
];

// Makes `old` like `fresh`, keeping its elements, and with them focus, selection and scrolling.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) {
    return old.replaceWith(fresh);
  }
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((child, at) => (before[at] ? patch(before[at], child) : old.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

// What the user has chosen. `redraw` is set by the app.
const ui = {
  redraw: () => {},
  set(changes) {
    Object.assign(this, changes);
    this.redraw();
  },
};

const sum = (values) => values.reduce((total, value) => total + value, 0);
const most = (values, least = 0) => values.reduce((a, b) => Math.max(a, b), least);
const fewest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

const EXACT = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const exact = (number) => EXACT.format(number);
const compact = (number) =>
  COMPACT.format(number < 10 ? Math.round(number * 10) / 10 : Math.round(number));
const percent = (share) => `${Math.round(share * 100)}%`;
const plural = (count, word) => `${exact(count)} ${word}${count === 1 ? "" : "s"}`;

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

function bytes(count) {
  const power = clamp(Math.floor(Math.log2(count || 1) / 10), 0, 4);
  return `${Number((count / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
const moment = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const eventTime = (time) => time.replace("T", " ").replace(/(\.\d+)?Z$/, "");

const hasEnded = (status) => ["finished", "suspended", "failed", "cancelled"].includes(status);
const badge = (status) => h("span", { class: `badge ${status}` }, h("i"), status);
const nothing = (text) => h("p", { class: "nothing" }, text);
const meter = (share, kind = "") =>
  h("span", { class: `meter ${kind}` }, h("i", { style: `width: ${percent(clamp(share, 0, 1))}` }));

// A heading that starts with `#` is that of a column of numbers. A row is `[attributes, ...cells]`.
function table(headings, rows) {
  const kinds = headings.map((heading) => ({ class: heading.startsWith?.("#") && "number" }));
  const heading = (text, at) => h("th", kinds[at], kinds[at].class ? text.slice(1) : text);
  const row = ([attributes, ...cells]) =>
    h(
      "tr",
      attributes,
      cells.map((cell, at) => h("td", kinds[at], cell)),
    );
  return h(
    "table",
    {},
    h("thead", {}, h("tr", {}, headings.map(heading))),
    h("tbody", {}, rows.map(row)),
  );
}

// For what acts as a button and cannot be one.
const pressable = (action) => ({
  tabindex: 0,
  onclick: action,
  onkeydown: (event) => event.key === "Enter" && action(),
});
