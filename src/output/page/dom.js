// Making elements. Every string becomes a text node or an attribute's value, so data can never become markup.
"use strict";

// el("td.number", { title: "...", onclick: f, style: { "--share": 0.5 } }, children...). The options may be left out.
// Children are strings, numbers, elements or arrays of them; null, undefined and false are passed over.
function el(selector, ...children) {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElement(tag || "div");
    element.classList.add(...classes);
    const options = children[0]?.constructor === Object ? children.shift() : {};
    for (const [name, value] of Object.entries(options)) {
        if (name === "style")
            Object.entries(value).forEach(([property, setting]) => element.style.setProperty(property, setting));
        else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
        else if (value != null) element.setAttribute(name, value);
    }
    return fill(element, children);
}

function fill(element, ...children) {
    element.replaceChildren();
    for (const child of children.flat(Infinity)) {
        if (child != null && child !== false) element.append(child);
    }
    return element;
}

function groupBy(items, keyOf) {
    const groups = new Map();
    for (const item of items) {
        const key = keyOf(item);
        if (!groups.has(key)) groups.set(key, []);
        groups.get(key).push(item);
    }
    return groups;
}

const sum = (items, amountOf) => items.reduce((total, item) => total + (amountOf(item) ?? 0), 0);
const most = (items, amountOf) => items.reduce((best, item) => Math.max(best, amountOf(item) ?? 0), 0);
const ratio = (part, whole) => (whole > 0 ? part / whole : 0);

const searchTerms = query => query.toLowerCase().split(/\s+/).filter(Boolean);
const matchesAll = (text, terms) => terms.every(term => text.toLowerCase().includes(term));

// Makes a group of buttons one stop for the Tab key, with the arrow keys moving inside it. `rows()` gives the buttons.
function roveFocus(container, rows) {
    container.addEventListener("focusin", event => {
        if (!rows().some(row => row.includes(event.target))) return;
        container.querySelectorAll("button[tabindex='0']").forEach(button => (button.tabIndex = -1));
        event.target.tabIndex = 0;
    });
    container.addEventListener("keydown", event => {
        const grid = rows();
        const y = grid.findIndex(row => row.includes(event.target));
        const moves = {
            ArrowLeft: [-1, 0],
            ArrowRight: [1, 0],
            ArrowUp: [0, -1],
            ArrowDown: [0, 1],
            PageUp: [0, -10],
            PageDown: [0, 10],
            Home: [-Infinity, 0],
            End: [Infinity, 0],
        };
        if (y < 0 || !moves[event.key] || event.altKey || event.metaKey) return;
        const [right, down] = moves[event.key];
        const within = (index, list) => list[Math.max(0, Math.min(list.length - 1, index))];
        within(grid[y].indexOf(event.target) + right, within(y + down, grid)).focus();
        event.preventDefault();
    });
}
