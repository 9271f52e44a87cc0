// Any command's document as plain tables.
"use strict";

const isRecord = value => value !== null && typeof value === "object" && !Array.isArray(value);
const titleOf = key => (key === "ggml" ? key : capitalise(key.replaceAll("_", " ")));

function plainValue(value) {
    if (Array.isArray(value) && value.some(isRecord)) return foldedTable(value);
    if (Array.isArray(value) && value.some(each => /\s/.test(each))) return value.map(sentence => el("p", sentence));
    if (Array.isArray(value)) return value.length > 0 ? value.join(", ") : "none";
    if (isRecord(value))
        return facts(
            Object.entries(value).map(([key, member]) => [titleOf(key), member == null ? null : plainValue(member)]),
        );
    if (typeof value === "number") return Number.isInteger(value) ? formatCount(value) : formatReal(value);
    return typeof value === "boolean" ? (value ? "yes" : "no") : (value ?? UNKNOWN);
}

function plainCell(key, value) {
    const shown = key.endsWith("params") ? parameters(value) : plainValue(value);
    return (shown.textContent ?? shown).length > 30 ? el("span.long", shown) : el("span.nowrap", shown);
}

function plainTable(rows) {
    const keys = [...new Set(rows.slice(0, 100).flatMap(Object.keys))];
    const columns = keys.map(key => ({
        ...textColumn(titleOf(key), key, value => plainCell(key, value)),
        numeric: rows.some(row => typeof row[key] === "number"),
    }));
    const table = el("", dataTable(columns, rows, 50));
    let texts;
    const search = searchBox("Search", "", query => {
        texts ??= rows.map(row => JSON.stringify(Object.values(row)));
        const terms = searchTerms(query);
        const found = rows.filter((row, index) => matchesAll(texts[index], terms));
        fill(table, found.length > 0 ? dataTable(columns, found, 50) : el("p.hint", "No row matches."));
    });
    return [rows.length > 12 && el(".toolbar", search), table];
}

// A table inside a cell is drawn when it is opened.
function foldedTable(rows) {
    const details = el("details", el("summary", plural(rows.length, "row")));
    details.addEventListener("toggle", () => details.append(el("", plainTable(rows))), { once: true });
    return details;
}

function drawPlain(data, heading = intro(`ggscope ${document.documentElement.dataset.command}`)) {
    const isTable = ([, value]) => Array.isArray(value) && value.some(isRecord);
    const members = Object.entries(data);
    const others = members.filter(member => !isTable(member));
    return [
        heading,
        others.length > 0 && el(".card.padded", plainValue(Object.fromEntries(others))),
        members
            .filter(isTable)
            .map(([key, rows]) => section(titleOf(key), plural(rows.length, "row"), plainTable(rows))),
    ];
}
