// A grid of ops by columns, beside a panel that explains one cell.
"use strict";

// Each state has a sign of its own, so that colour is never the only cue.
const SIGNS = { full: "✓", partial: "%", none: "✕", unprobed: "?", failed: "!", skipped: UNKNOWN };

function legend(entries) {
    return el(
        "ul.legend",
        entries.map(([tone, text]) => el("li", el(`span.swatch.${tone}`, { "aria-hidden": true }, SIGNS[tone]), text)),
    );
}

// Cases are { tone, label, params, note?, extra()? }. With several labels, there is a filter for each.
function caseList(cases) {
    const groups = groupBy(cases, each => each.label);
    const hidden = new Set();
    const list = el("ul.cases");
    const footer = el("");
    let terms = [];
    function draw() {
        const shown = cases.filter(
            each => !hidden.has(each.label) && matchesAll(`${each.params} ${each.note ?? ""}`, terms),
        );
        const more = paged(fill(list), shown, 40, each =>
            el(
                "li",
                badge(each.tone, each.label),
                el("", parameters(each.params), each.note && el("p", each.note), each.extra?.()),
            ),
        );
        fill(footer, shown.length > 0 ? more : el("p.hint", "No case matches."));
    }
    const toggles = [...groups].map(([label, members]) =>
        toggle(`${label} ${formatCount(members.length)}`, true, pressed => {
            pressed ? hidden.delete(label) : hidden.add(label);
            draw();
        }),
    );
    const search = searchBox("Find a case", "f16 v=1", query => {
        terms = searchTerms(query);
        draw();
    });
    draw();
    return [
        el("h3", plural(cases.length, "case")),
        cases.length > 8 && search,
        groups.size > 1 && el(".toggles", toggles),
        list,
        footer,
    ];
}

// source.cell(op, column) gives { tone, text?, share?, alert?, isClaim?, bar?, label }, and
// source.explain(op, column) the panel's content.
// source.header(column) is what stands under a column's name, and source.home() what the panel shows at first.
class HeatMap {
    constructor(source) {
        this.source = source;
        this.buttons = [];
        this.table = el("table.heat");
        this.status = el("p.hint", { role: "status" });
        this.panel = el("aside.card.panel", { tabindex: -1, "aria-label": "Details" }, source.home());
        this.element = el(".split", el(".map", el(".card.scroller", this.table), this.status), this.panel);
        roveFocus(this.table, () => this.buttons);
        this.element.addEventListener("keydown", event => event.key === "Escape" && this.close());
    }

    draw(ops, columns, status) {
        const names = columns.map(column =>
            el("th", { scope: "col" }, el("span.name", { title: column }, column), this.source.header(column)),
        );
        this.buttons = ops.map(op => columns.map(column => this.button(op, column)));
        const rows = ops.map((op, y) =>
            el(
                "tr",
                el("th", { scope: "row", title: op }, op),
                this.buttons[y].map(button => el("td", button)),
            ),
        );
        fill(this.table, el("thead", el("tr", el("th", { scope: "col" }, "Op"), names)), el("tbody", rows));
        (this.table.querySelector("[aria-current]") ?? this.buttons[0]?.[0])?.setAttribute("tabindex", 0);
        this.status.textContent = status;
        if (this.chosen) this.explain();
    }

    button(op, column) {
        const cell = this.source.cell(op, column);
        const label = `${op} on ${column}: ${cell.label}`;
        const button = el(`button.cell.${cell.tone}${cell.isClaim ? ".claim" : ""}`, {
            type: "button",
            tabindex: -1,
            title: label,
            "aria-label": label,
            style: { "--share": cell.share ?? 0 },
            "aria-current": this.chosen?.op === op && this.chosen.column === column ? true : null,
            onclick: () => this.open(op, column, button),
        });
        const alert = cell.alert && el("span.alert", SIGNS.failed);
        return fill(button, cell.text ?? SIGNS[cell.tone], alert, cell.bar && stack(cell.bar));
    }

    open(op, column, button) {
        this.table.querySelector("[aria-current]")?.removeAttribute("aria-current");
        button.setAttribute("aria-current", true);
        this.chosen = { op, column };
        this.explain();
        this.panel.scrollTop = 0;
        this.panel.querySelector("[role=status]").textContent = button.title;
    }

    explain() {
        const { op, column } = this.chosen;
        const close = el("button", { type: "button", onclick: () => this.close() }, "Close");
        this.panel.classList.add("open");
        fill(
            this.panel,
            el(".heading", el("h2", op, el("span", ` on ${column}`)), close),
            el("span.unseen", { role: "status" }),
            this.source.explain(op, column),
        );
    }

    close() {
        const button = this.table.querySelector("[aria-current]");
        button?.removeAttribute("aria-current");
        button?.focus();
        this.chosen = null;
        this.panel.classList.remove("open");
        fill(this.panel, this.source.home());
    }
}

const KEYS_HINT = "The arrow keys move between cells, Enter opens one, Esc closes it, and / goes to the search.";
