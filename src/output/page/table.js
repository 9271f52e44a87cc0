// `ggscope table`: ops by backends. src/results/matrix_json.h describes how the cases are packed.
"use strict";

const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const STATES = { full: "full", partial: "partial", none: "none", unprobed: "not probed" };

// In the order in which a cell lists its cases.
const ANSWERS = new Map([
    ["w", { tone: "failed", label: "wrong", yes: 1, no: 0, failed: 1 }],
    ["c", { tone: "failed", label: "crash", yes: 1, no: 0, failed: 1 }],
    ["t", { tone: "failed", label: "timeout", yes: 1, no: 0, failed: 1 }],
    ["b", { tone: "partial", label: "both", yes: 1, no: 1, failed: 0 }],
    ["n", { tone: "none", label: "refused", yes: 0, no: 1, failed: 0 }],
    ["y", { tone: "full", label: "accepted", yes: 1, no: 0, failed: 0 }],
    ["p", { tone: "full", label: "verified", yes: 1, no: 0, failed: 0 }],
]);

function unpackNumbers(text) {
    const numbers = [];
    for (let at = 0, number = 0, scale = 1; at < text.length; at++) {
        const digit = LETTERS.indexOf(text[at]);
        number += (digit % 32) * scale;
        scale *= 32;
        if (digit < 32) {
            numbers.push(number);
            [number, scale] = [0, 1];
        }
    }
    return numbers;
}

// The document, seen through a filter on the cases' parameters. An op's cases are unpacked when first needed.
class SupportTable {
    constructor(data) {
        this.data = data;
        this.devices = groupBy(
            data.devices.map((device, index) => ({ ...device, index })),
            device => device.backend,
        );
        this.unpacked = new Map();
        this.vocabulary = new Set(
            Object.values(data.cases)
                .flatMap(packed => packed.words)
                .map(word => word.toLowerCase()),
        );
        this.filterCases("");
    }

    filterCases(query) {
        this.terms = searchTerms(query);
        this.rows = new Map();
    }

    wordsOf(op) {
        if (!this.unpacked.has(op)) this.unpacked.set(op, this.data.cases[op].params.split(" ").map(unpackNumbers));
        return this.unpacked.get(op);
    }

    // "v=1" is not "v=10" or "kv=1". A term with a key is only taken for a start while it is no word yet.
    matchingCases(op) {
        const words = this.data.cases[op].words.map(word => word.toLowerCase());
        const hits = this.terms.map(term =>
            words.map(word =>
                !term.includes("=")
                    ? word.includes(term)
                    : this.vocabulary.has(term)
                      ? word === term
                      : word.startsWith(term),
            ),
        );
        if (!hits.every(hit => hit.includes(true))) return [];
        return this.wordsOf(op).flatMap((list, index) =>
            hits.every(hit => list.some(word => hit[word])) ? [index] : [],
        );
    }

    recount(op, backend, indices) {
        const cell = { supported: 0, probed: 0, false_claims: 0, passed: 0 };
        for (const device of this.devices.get(backend)) {
            const letters = this.data.cases[op].answers[device.index];
            for (const index of indices) {
                const answer = ANSWERS.get(letters[index]) ?? { yes: 0, no: 0, failed: 0 };
                cell.supported += answer.yes;
                cell.probed += answer.yes + answer.no;
                cell.false_claims += answer.failed;
                cell.passed += letters[index] === "p";
            }
        }
        const status =
            cell.probed === 0
                ? "unprobed"
                : cell.supported === 0
                  ? "none"
                  : cell.supported < cell.probed
                    ? "partial"
                    : "full";
        return { ...cell, status };
    }

    cell(op, backend) {
        if (this.terms.length === 0) return this.data.ops[op][backend];
        if (!this.rows.has(op)) {
            const indices = this.matchingCases(op);
            this.rows.set(op, new Map(this.data.backends.map(each => [each, this.recount(op, each, indices)])));
        }
        return this.rows.get(op).get(backend);
    }

    cases(op, backend) {
        const packed = this.data.cases[op];
        const devices = this.devices.get(backend);
        const indices = this.matchingCases(op);
        const found = devices.flatMap(device => {
            const why = unpackNumbers(packed.why[device.index]);
            const name = devices.length > 1 && `${device.name}${device.description ? `, ${device.description}` : ""}`;
            return indices
                .filter(index => ANSWERS.has(packed.answers[device.index][index]))
                .map(index => ({
                    ...ANSWERS.get(packed.answers[device.index][index]),
                    params: this.wordsOf(op)
                        [index].map(word => packed.words[word])
                        .join(","),
                    note: [name, packed.reasons[why[index] ?? 0]].filter(Boolean).join(": "),
                }));
        });
        const groups = groupBy(found, each => each.label);
        return [...ANSWERS.values()].flatMap(answer => groups.get(answer.label) ?? []);
    }

    // An op is found by its name, or by the words of a reason.
    searchText(op) {
        const cells = Object.values(this.data.ops[op]);
        return [op, ...cells.flatMap(cell => cell.reasons ?? []).map(rule => rule.reason)].join(" ");
    }
}

const passedIn = cell => cell.passed ?? cell.verified?.pass ?? 0;
const computedIn = cell => passedIn(cell) + (cell.false_claims ?? 0);

// What verify made of some cells' claims.
function proof(cells) {
    return [
        { tone: "full", value: sum(cells, passedIn) },
        { tone: "failed", value: sum(cells, cell => cell.false_claims) },
        { tone: "unprobed", value: sum(cells, cell => Math.max(0, cell.supported - computedIn(cell))) },
    ];
}

function describeProof(cells) {
    const computed = sum(cells, computedIn);
    if (computed === 0) return "not verified";
    return `${formatShare(sum(cells, passedIn) / computed, 0)} of ${formatCount(computed)} passed`;
}

function describeCell(cell) {
    const counts = cell.probed > 0 ? `, ${formatCount(cell.supported)} of ${formatCount(cell.probed)} accepted` : "";
    const passed = passedIn(cell) > 0 ? `, ${formatCount(passedIn(cell))} passed` : "";
    const failed = cell.false_claims > 0 ? `, ${formatCount(cell.false_claims)} proved false` : "";
    return STATES[cell.status] + counts + passed + failed;
}

// Beside verified cells, a claim that nobody checked is drawn hollow, so that it does not look like the better one.
function drawCell(cell, hasProof) {
    const share = ratio(cell.supported, cell.probed);
    const text = cell.status === "partial" ? `${Math.min(99, Math.max(1, Math.round(100 * share)))}%` : null;
    const isClaim = hasProof && cell.supported > 0 && computedIn(cell) === 0;
    return {
        tone: cell.status,
        text,
        share,
        isClaim,
        bar: computedIn(cell) > 0 && proof([cell]),
        alert: cell.false_claims > 0,
        label: describeCell(cell) + (isClaim ? ", not verified" : ""),
    };
}

function coverage(cells) {
    const groups = groupBy(cells, cell => cell.status);
    return Object.entries(STATES).map(([tone, name]) => {
        const value = groups.get(tone)?.length ?? 0;
        return { tone, value, title: `${value} ${name}` };
    });
}

function describeDevice(device) {
    const dates = device.first_date === device.date ? device.date : `${device.first_date} to ${device.date}`;
    const parts = [
        device.name !== device.backend && device.name,
        device.description,
        device.ggml && `ggml ${device.ggml}`,
        dates,
    ];
    return parts.filter(Boolean).join(" · ");
}

function drawBackends(table) {
    const items = table.data.backends.map(backend => {
        const parts = coverage(Object.values(table.data.ops).map(cells => cells[backend]));
        const counts = parts
            .filter(part => part.value > 0)
            .map(part => part.title)
            .join(", ");
        return el(
            "li",
            el(".heading", el("strong", backend), el("span.hint", counts)),
            stack(parts),
            table.devices
                .get(backend)
                .map(describeDevice)
                .filter(Boolean)
                .map(text => el("p.hint", text)),
        );
    });
    return [
        el("h2", "Backends"),
        el("p.hint", `Choose a cell for its reasons and cases. ${KEYS_HINT}`),
        el("ul.plain", items),
    ];
}

function explainCell(table, op, backend) {
    const cell = table.cell(op, backend);
    const devices = table.devices.get(backend);
    if (cell.probed === 0)
        return el(
            "p",
            `No result file has an answer for ${table.terms.length > 0 ? "such a case" : "this op"}. That does not mean that it is unsupported.`,
        );
    const share = cell.status === "partial" ? ` (${formatShare(cell.supported / cell.probed)})` : "";
    const verified = Object.entries(cell.verified ?? {})
        .filter(([, count]) => count > 0)
        .map(([result, count]) => `${formatCount(count)} ${result}`);
    return [
        el(
            "p",
            badge(cell.status, STATES[cell.status]),
            ` ${formatCount(cell.supported)} of ${formatCount(cell.probed)} accepted${share}`,
            table.terms.length > 0 && `, among the cases with ${table.terms.join(" ")}`,
        ),
        stack([
            { tone: "full", value: cell.supported },
            { tone: "none", value: cell.probed - cell.supported },
        ]),
        verified.length > 0 &&
            el(
                "p",
                cell.false_claims > 0 && badge("failed", plural(cell.false_claims, "false claim")),
                ` Computed: ${verified.join(", ")}`,
            ),
        cell.devices && [
            el("h3", "Devices"),
            facts(cell.devices.map((each, index) => [describeDevice(devices[index]) || backend, describeCell(each)])),
        ],
        cell.reasons && [
            el("h3", "Reasons"),
            el(
                "ul.reasons",
                cell.reasons.map(rule => el("li", el("strong", formatCount(rule.cases)), el("span", rule.reason))),
            ),
        ],
        !cell.reasons && cell.pattern && [el("h3", "What the refused cases share"), el("p", el("code", cell.pattern))],
        caseList(table.cases(op, backend)),
    ];
}

const ROW_FILTERS = [
    ["All ops", () => true],
    ["Backends differ", cells => new Set(cells.filter(cell => cell.probed > 0).map(cell => cell.status)).size > 1],
    ["Full on all", cells => cells.every(cell => cell.status === "full")],
    ["Partial somewhere", cells => cells.some(cell => cell.status === "partial")],
    ["Refused somewhere", cells => cells.some(cell => cell.status === "none")],
    ["Not probed somewhere", cells => cells.some(cell => cell.status === "unprobed")],
    ["False claims", cells => cells.some(cell => cell.false_claims > 0)],
];

function drawTable(data) {
    const table = new SupportTable(data);
    const ops = Object.keys(data.ops);
    const cells = ops.flatMap(op => Object.values(data.ops[op]));
    const hasProof = cells.some(cell => computedIn(cell) > 0);
    const hidden = new Set();
    let [terms, rowFilter, shown] = [[], ROW_FILTERS[0][1], ops];
    const map = new HeatMap({
        cell: (op, backend) => drawCell(table.cell(op, backend), hasProof),
        header: backend => {
            const column = shown.map(op => table.cell(op, backend));
            return [stack(coverage(column)), hasProof && el("span.proof", describeProof(column))];
        },
        explain: (op, backend) => explainCell(table, op, backend),
        home: () => drawBackends(table),
    });

    function update() {
        const backends = data.backends.filter(backend => !hidden.has(backend));
        const byName = ops.filter(op => terms.some(term => op.toLowerCase().includes(term)));
        shown = (byName.length > 0 ? byName : ops.filter(op => matchesAll(table.searchText(op), terms))).filter(op => {
            const row = backends.map(backend => table.cell(op, backend));
            return rowFilter(row) && (table.terms.length === 0 || row.some(cell => cell.probed > 0));
        });
        map.draw(shown, backends, `${formatCount(shown.length)} of ${plural(ops.length, "op")} shown`);
    }
    const updating = change => value => {
        change(value);
        update();
    };
    const toggles = data.backends.map(backend =>
        toggle(
            backend,
            true,
            updating(on => (on ? hidden.delete(backend) : hidden.add(backend))),
        ),
    );
    update();
    return [
        intro(
            "What each backend can run",
            `${plural(ops.length, "op")} on ${plural(data.backends.length, "backend")}, from ${plural(
                sum(cells, cell => cell.probed),
                "answer",
            )}. ` + "An accepted case is the backend's own claim, until ggscope verify computes it.",
        ),
        el(
            ".toolbar",
            searchBox(
                "Op or reason",
                "mul_mat conv",
                updating(query => (terms = searchTerms(query))),
            ),
            searchBox(
                "Only cases with",
                "q4_0 type_b=f32",
                updating(query => table.filterCases(query)),
            ),
            chooser(
                "Show",
                ROW_FILTERS,
                updating(filter => (rowFilter = filter)),
            ),
            toggles.length > 1 &&
                el(
                    ".field",
                    { role: "group", "aria-label": "Backends" },
                    el("span", "Backends"),
                    el(".toggles", toggles),
                ),
        ),
        legend([
            ["full", "full"],
            ["partial", "partial: the share accepted"],
            ["none", "none"],
            ["unprobed", "not probed"],
            ...(cells.some(cell => cell.false_claims > 0) ? [["failed", "a claim proved false"]] : []),
        ]),
        hasProof &&
            el(
                "p.hint",
                "A cell with a bar was verified: the bar shows what passed, failed or was not computed. " +
                    "A hollow cell is only a claim.",
            ),
        map.element,
    ];
}

page = { fits: data => data.ops && data.cases, draw: drawTable };
