// Parts that the pages share.
"use strict";

const intro = (title, ...lines) =>
    el(
        ".intro",
        el("h1", title),
        lines.filter(Boolean).map(line => el("p", line)),
    );
const section = (title, hint, ...content) => el("section", el("h2", title), hint && el("p.hint", hint), content);
const badge = (tone, text) => el(`span.badge.${tone}`, text);
const notices = lines =>
    lines?.length > 0 &&
    el(
        "ul.notices",
        lines.map(line => el("li", line)),
    );

// A list of [name, value], without those whose value is unknown.
function facts(pairs) {
    const known = pairs.filter(([, value]) => value != null && value !== false && value !== "");
    return el(
        "dl.facts",
        known.map(([name, value]) => [el("dt", name), el("dd", value)]),
    );
}

// A bar of { tone, value, title }. It only illustrates numbers that stand beside it, so screen readers pass over it.
function stack(parts, total = sum(parts, part => part.value)) {
    const pieces = parts
        .filter(part => part.value > 0)
        .map(part =>
            el(`span.${part.tone}`, { title: part.title, style: { width: `${100 * ratio(part.value, total)}%` } }),
        );
    return el("span.stack", { "aria-hidden": true }, pieces);
}

function copyable(text) {
    const code = el("code", text);
    const button = el("button", { type: "button", "aria-live": "polite", onclick: copy }, "Copy");
    async function copy() {
        try {
            await navigator.clipboard.writeText(text);
            button.textContent = "Copied";
        } catch {
            getSelection().selectAllChildren(code);
            button.textContent = "Press Ctrl+C";
        }
        setTimeout(() => (button.textContent = "Copy"), 2000);
    }
    return el(".copyable", code, button);
}

// A case's parameters, which may wrap after any of its keys.
const parameters = text =>
    el(
        "code.parameters",
        text.split(/(?<=,)(?=[A-Za-z_])/).map(word => el("span", word)),
    );

function searchBox(label, placeholder, onchange) {
    const oninput = event => onchange(event.target.value);
    return el(
        "label.field",
        el("span", label),
        el("input", { type: "search", placeholder, spellcheck: false, oninput }),
    );
}

// `options` is a list of [label, value].
function chooser(label, options, onchange) {
    const select = el(
        "select",
        options.map(([text]) => el("option", text)),
    );
    select.addEventListener("change", () => onchange(options[select.selectedIndex][1]));
    return el("label.field", el("span", label), select);
}

function toggle(label, pressed, onchange) {
    const button = el("button.toggle", { type: "button", "aria-pressed": pressed }, label);
    button.addEventListener("click", () => {
        pressed = !pressed;
        button.setAttribute("aria-pressed", pressed);
        onchange(pressed);
    });
    return button;
}

// Draws the first `count` items into `container`, and returns the button that draws more: few elements keep a page quick.
function paged(container, items, count, draw) {
    let shown = 0;
    const button = el("button.more", { type: "button", onclick: showMore });
    function showMore() {
        const added = items.slice(shown, shown + Math.min(1000, Math.max(count, 2 * shown))).map(draw);
        container.append(...added);
        shown += added.length;
        button.textContent = `Show more (${formatCount(items.length - shown)} left)`;
        if (shown === items.length && document.activeElement === button) {
            added[0].tabIndex = -1;
            added[0].focus({ preventScroll: true });
        }
        button.hidden = shown === items.length;
    }
    showMore();
    return button;
}

// A table that sorts by any column. A column is { title, value(row), show(value, row)?, numeric? }.
function dataTable(columns, rows, count = 25) {
    const used = columns.filter(column => rows.some(row => column.value(row) != null));
    const body = el("tbody");
    const footer = el("");
    const cell = (column, row) => {
        const value = column.value(row);
        return el(column.numeric ? "td.number" : "td", value == null ? UNKNOWN : (column.show ?? String)(value, row));
    };
    const draw = list =>
        fill(
            footer,
            paged(fill(body), list, count, row =>
                el(
                    "tr",
                    used.map(column => cell(column, row)),
                ),
            ),
        );

    function sortBy(column, header) {
        const before = header.getAttribute("aria-sort");
        const descending = before ? before === "ascending" : column.numeric;
        headers.forEach(each => each.removeAttribute("aria-sort"));
        header.setAttribute("aria-sort", descending ? "descending" : "ascending");
        draw(
            [...rows].sort((first, second) => {
                const [a, b] = [column.value(first), column.value(second)];
                return (a == null) - (b == null) || ((a > b) - (a < b)) * (descending ? -1 : 1);
            }),
        );
    }
    const headers = used.map(column => {
        const header = el(column.numeric ? "th.number" : "th", { scope: "col" });
        return fill(header, el("button", { type: "button", onclick: () => sortBy(column, header) }, column.title));
    });
    draw(rows);
    return el("", el(".card.scroller", el("table.data", el("thead", el("tr", headers)), body)), footer);
}

const textColumn = (title, key, show) => ({ title, value: row => row[key], show });
const numberColumn = (title, key, format = formatCount) => ({
    title,
    value: row => row[key],
    show: value => format(value),
    numeric: true,
});
