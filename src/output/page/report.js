// `ggscope report`: the findings and the wall time first, then the fallbacks, time by op and the graph's splits.
"use strict";

const DEVICE_TONES = 4;
const FIXED_TONES = new Map([
    ["CPU", "cpu"],
    ["unobserved", "unprobed"],
    ["none", "unprobed"],
]);
const CAUSES = {
    unsupported: ["failed", "The GPU refuses it"],
    host: ["failed", "Accepted, then computed on the host"],
    placement: ["partial", "Placed on the CPU"],
};

// What bars are as long as: time, or runs in a trace that only counted.
class Scale {
    constructor(data) {
        this.timed = data.targets.some(row => row.total_us != null);
        this.total = sum(data.targets, row => this.of(row));
        const names = new Set([...data.targets.map(row => row.target), ...data.splits.map(row => row.device)]);
        this.devices = [...names].filter(name => !FIXED_TONES.has(name));
    }

    of(row) {
        return (this.timed ? row.total_us : row.runs) ?? 0;
    }

    format(row) {
        return this.timed ? formatTime(row.total_us) : plural(row.runs, "run");
    }

    share(row) {
        return formatShare(this.timed && row.total_us == null ? null : ratio(this.of(row), this.total));
    }

    tone(target) {
        return FIXED_TONES.get(target) ?? `device${Math.max(0, this.devices.indexOf(target)) % DEVICE_TONES}`;
    }

    label(target) {
        return el("span.target", el(`span.chip.${this.tone(target)}`), target);
    }
}

const causeBadge = cause =>
    cause && el(`span.badge.${CAUSES[cause]?.[0] ?? "partial"}`, { title: CAUSES[cause]?.[1] }, cause);

function drawFinding(finding) {
    return el(
        "article.finding",
        el(
            ".cost",
            el("strong.figure", formatShare(finding.share)),
            el("span.hint", finding.share == null ? "not timed" : "of the wall time"),
            stack([{ tone: "failed", value: finding.share ?? 0 }], 1),
        ),
        el(
            "",
            el("h3.mono", finding.id),
            el("p", finding.text),
            finding.fix && el("p.fix", el("span.hint", "Fix "), el("code", finding.fix)),
        ),
    );
}

function drawFindings(data) {
    if (data.healthy !== false) return null;
    const secrets = data.command?.includes("HIDDEN") ? " Put your secrets back for HIDDEN." : "";
    return section(
        "Findings",
        "Costliest first. A share is the time of the work that the cause touches, not what its fix will save.",
        el(".card.rows", data.findings.map(drawFinding)),
        data.command && [el("p.hint", `Your command with the fixes in.${secrets}`), copyable(data.command)],
    );
}

function drawWall(data, scale) {
    if (data.wall.length === 0) return null;
    const tone = part => (part.device ? scale.tone(part.device) : `wall-${part.part}`);
    const total = sum(data.wall, part => part.total_us);
    const overlaps = data.run.wall_us != null && total > 1.01 * data.run.wall_us;
    const legend = data.wall.map(part =>
        el(
            "li",
            el("span.target", el(`span.chip.${tone(part)}`), capitalise(part.label)),
            el("strong", `${part.estimated ? "about " : ""}${formatShare(part.share)}`),
            el("span.hint", formatTime(part.total_us)),
        ),
    );
    return section(
        "Wall time",
        overlaps ? `These times overlap, and add up to ${formatTime(total)}.` : `${formatTime(total)} in all.`,
        el(
            ".card.padded.wall",
            stack(data.wall.map(part => ({ tone: tone(part), value: part.total_us, title: part.label }))),
            el("ul", legend),
        ),
    );
}

function drawTargets(data, scale) {
    const targets = data.targets.filter(row => row.target !== "none");
    const figures = targets.map(row =>
        el(
            "",
            scale.label(row.target),
            el("strong.figure", scale.share(row)),
            el(
                "span.hint",
                [
                    scale.timed && formatTime(row.total_us),
                    plural(row.runs, "run"),
                    row.launches > 0 && `${formatCount(row.launches)} launch${row.launches === 1 ? "" : "es"}`,
                ]
                    .filter(Boolean)
                    .join(" · "),
            ),
        ),
    );
    return section(
        "Where the ops ran",
        `${capitalise(data.verdict)}.`,
        el(
            ".card.padded.tall",
            el(".figures", figures),
            stack(targets.map(row => ({ tone: scale.tone(row.target), value: scale.of(row) }))),
        ),
    );
}

function drawFallback(row, scale) {
    const time = row.total_us == null ? "" : `, ${formatTime(row.total_us)}`;
    const cost = `${plural(row.runs, "run")}${time}, ${scale.share(row)}`;
    return el(
        "details.failure",
        el(
            "summary",
            causeBadge(row.cause),
            el("strong", row.op),
            el("span.hint", cost),
            el("span.detail", row.reason),
        ),
        facts([
            ["Tensors", row.tensors],
            ["Assigned to", row.assigned],
            ["Costliest node", row.node && copyable(row.node)],
            ["Nearest accepted", row.nearest && copyable(row.nearest)],
        ]),
    );
}

function drawFallbacks(data, scale) {
    if (data.fallbacks.length === 0) return section("Fallbacks", "None was observed.");
    const list = el(".card.rows");
    const more = paged(list, data.fallbacks, 6, row => drawFallback(row, scale));
    return section(
        "Fallbacks",
        "Work that ran on the CPU although an accelerator was in use. Open one for its node.",
        list,
        more,
    );
}

function barColumn(rows, scale) {
    const longest = most(rows, row => scale.of(row));
    const show = (value, row) =>
        el(".bar", stack([{ tone: scale.tone(row.target), value }], longest), el("span", scale.share(row)));
    return { title: scale.timed ? "Share of time" : "Share of runs", value: row => scale.of(row), show, numeric: true };
}

function costColumns(rows, scale) {
    const target = (name, row) => [scale.label(name), " ", causeBadge(row.cause)];
    return [
        textColumn("Op", "op", name => el("strong.mono", name)),
        textColumn("Target", "target", (name, row) => el("span.nowrap", target(name, row))),
        barColumn(rows, scale),
        numberColumn("Total", "total_us", formatTime),
        ...(rows.some(row => row.estimated_us > 0) ? [numberColumn("Estimated", "estimated_us", formatTime)] : []),
        numberColumn("Average", "avg_us", formatTime),
        numberColumn("Runs", "runs"),
        numberColumn("Launches", "launches"),
    ];
}

function drawOps(data, scale) {
    const rows = data.ops.filter(row => row.target !== "none" || row.total_us > 0);
    const idle = data.ops.filter(row => !rows.includes(row));
    const columns = [
        ...costColumns(rows, scale),
        ...(rows.some(row => row.transfers > 0) ? [numberColumn("Copies/fills", "transfers")] : []),
        ...(rows.some(row => row.fused > 0) ? [numberColumn("Fused", "fused")] : []),
    ];
    return section(
        scale.timed ? "Time by op" : "Runs by op",
        null,
        dataTable(columns, rows, 14),
        rows.some(row => row.op === "(untied)") &&
            el("p.hint", "(untied) belongs to no node: a graph's set-up, and waiting between launches."),
        idle.length > 0 &&
            el(
                "p.hint",
                `No work: ${plural(
                    sum(idle, row => row.runs),
                    "run",
                )} of ${[...new Set(idle.map(row => row.op))].join(", ")}.`,
            ),
    );
}

function explainSplit(split, scale) {
    const tensors = [...new Set([split.first_tensor, split.last_tensor])].filter(Boolean).join(" to ");
    const parts = [
        plural(split.nodes, "node"),
        split.total_us != null && formatTime(split.total_us),
        split.ops,
        tensors,
    ];
    return [
        el("strong", `Split ${split.split} `),
        scale.label(split.device),
        " ",
        causeBadge(split.cause),
        ` ${parts.filter(Boolean).join(" · ")}`,
    ];
}

// Each device has a lane of its own, so that position says what colour does.
function drawStrip(splits, scale, widthOf) {
    const lanes = [...new Set(splits.map(split => split.device))].sort((a, b) => (a === "CPU") - (b === "CPU"));
    const readout = el(
        "p.readout",
        { role: "status" },
        el("span.hint", "Point at a split, or reach it with Tab and the arrow keys."),
    );
    const total = sum(splits, widthOf);
    const buttons = splits.map((split, index) => {
        const show = () => fill(readout, explainSplit(split, scale));
        return el(
            "button",
            {
                type: "button",
                tabindex: index === 0 ? 0 : -1,
                "aria-label": `Split ${split.split} on ${split.device}`,
                onfocus: show,
                onmouseenter: show,
                style: {
                    "flex-grow": total > 0 ? (1000 * widthOf(split)) / total : 1,
                    "--lane": lanes.indexOf(split.device),
                },
            },
            el(`span.${scale.tone(split.device)}`),
        );
    });
    const strip = el(".strip", { style: { "--lanes": lanes.length } }, buttons);
    roveFocus(strip, () => [buttons]);
    const cost = scale.timed ? `, ${formatTime(sum(splits, split => split.total_us))}` : "";
    return el(
        ".card.padded",
        el(
            ".heading",
            el("h3", `Graph ${splits[0].graph}`),
            el(
                "span.hint",
                `${plural(splits.length, "split")}, ${plural(
                    most(splits, split => split.runs),
                    "run",
                )}${cost}`,
            ),
        ),
        el(
            ".lanes",
            el(
                ".lane-names",
                lanes.map(name => el("", { title: name }, name)),
            ),
            strip,
        ),
        readout,
    );
}

function drawSplits(data, scale) {
    const weight = splits => sum(splits, split => scale.of(split));
    const graphs = [
        ...groupBy(
            data.splits.filter(split => split.graph != null),
            split => split.graph,
        ).values(),
    ].sort((a, b) => weight(b) - weight(a));
    if (graphs.length === 0) return null;
    const widths = [
        ["Time", split => split.total_us ?? 0],
        ["Nodes", split => split.nodes],
    ].slice(scale.timed ? 0 : 1);
    if (data.splits.some(split => split.total_us == null)) widths.reverse(); // a split that was not timed must not look free
    const view = el("");
    function draw(widthOf) {
        const list = el(".column");
        fill(
            view,
            list,
            paged(list, graphs, 3, splits =>
                drawStrip(
                    [...splits].sort((a, b) => a.split - b.split),
                    scale,
                    widthOf,
                ),
            ),
        );
    }
    draw(widths[0][1]);
    return section(
        "Splits",
        "Each graph from its first node to its last. Every change of lane hands the work to another device.",
        widths.length > 1 && el(".toolbar", chooser("Width by", widths, draw)),
        view,
    );
}

function drawLayers(data, scale) {
    const layers = [
        ...groupBy(
            (data.layers ?? []).filter(row => row.layer != null),
            row => row.layer,
        ),
    ].sort((a, b) => a[0] - b[0]);
    if (layers.length < 2) return null;
    const tallest = most(layers, ([, rows]) => sum(rows, row => scale.of(row)));
    const readout = el(
        "p.readout",
        { role: "status" },
        el("span.hint", "Point at a layer, or reach it with Tab and the arrow keys."),
    );
    const buttons = layers.map(([layer, rows], index) => {
        const show = () =>
            fill(
                readout,
                el("strong", `Layer ${layer}`),
                rows.map(row => [" ", scale.label(row.target), ` ${scale.format(row)}`]),
            );
        const pieces = rows.map(row =>
            el(`span.${scale.tone(row.target)}`, { style: { height: `${100 * ratio(scale.of(row), tallest)}%` } }),
        );
        return el(
            "button",
            {
                type: "button",
                tabindex: index === 0 ? 0 : -1,
                "aria-label": `Layer ${layer}`,
                onfocus: show,
                onmouseenter: show,
            },
            el("span.pile", pieces),
            el("small", index % Math.ceil(layers.length / 32) === 0 ? layer : "\u00a0"),
        );
    });
    const chart = el(".piles", buttons);
    roveFocus(chart, () => [buttons]);
    return section("Layers", null, el(".card.padded", chart, readout));
}

function drawShapes(data, scale) {
    const rows = (data.shapes ?? []).filter(row => row.target !== "none");
    const columns = [
        ...costColumns(rows, scale).slice(0, -1),
        numberColumn("GFLOP/s", "gflop_per_s", formatReal),
        textColumn("Shape and tensors", "shape", (shape, row) => [
            el("code", shape),
            row.tensors && el("p.hint", row.tensors),
        ]),
    ];
    return rows.length > 0 && section("Costliest shapes", null, dataTable(columns, rows, 8));
}

function drawRun(data) {
    const run = data.run;
    const ending =
        run.signal != null ? `signal ${run.signal}` : run.exit_status != null ? `status ${run.exit_status}` : null;
    const devices = data.devices.map(device => [
        device.name,
        [
            device.description,
            device.driver && `driver ${device.driver}`,
            device.stepped && "stepped node by node",
            device.compile_us > 0 && `${formatTime(device.compile_us)} of first-run compilation, apart from the ops' times`,
        ]
            .filter(Boolean)
            .join(" · "),
    ]);
    const copies = [
        textColumn("From", "from"),
        textColumn("To", "to"),
        numberColumn("Copies", "count"),
        numberColumn("Size", "bytes", formatBytes),
        numberColumn("Time", "total_us", formatTime),
        textColumn("Largest tensor", "largest_tensor"),
    ];
    return [
        data.copies?.length > 0 && section("Copies", null, dataTable(copies, data.copies)),
        section(
            "Run",
            null,
            el(
                ".card.padded",
                facts([
                    ["Program", run.command && el("code", run.command)],
                    ["Date", run.date],
                    ["Ended with", ending],
                    ["Wall time", run.wall_us != null && formatTime(run.wall_us)],
                    ["Graphs", `${formatCount(run.graphs)}, in ${plural(run.splits, "split")}`],
                    ["ggml", formatBuild(data.ggml)],
                    ...devices,
                ]),
            ),
        ),
    ];
}

function drawPhases(data) {
    const rows = (data.phases ?? []).filter(row => !/^(\d+|other)$/.test(row.name));
    const columns = [
        textColumn("Phase", "name"),
        numberColumn("Tokens/s", "tokens_per_s", rate => rate.toFixed(rate < 1000 ? 1 : 0)),
        numberColumn("Tokens", "tokens"),
        numberColumn("Graphs", "graphs"),
        numberColumn("Wall time", "wall_us", formatTime),
        numberColumn("In nodes", "device_us", formatTime),
        numberColumn("Read per token", "bytes_per_token", formatBytes),
        numberColumn("Of the bandwidth", "share_of_limit", formatShare),
    ];
    const hint = data.warm_up?.length > 0 ? "The program's warm-up is in no phase." : null;
    return rows.length > 0 && section("Phases", hint, dataTable(columns, rows));
}

function drawReport(data) {
    const scale = new Scale(data);
    return [
        intro("Where the time went", data.ops.length > 0 ? data.summary : `${capitalise(data.verdict)}.`),
        notices(data.warnings),
        drawFindings(data),
        drawWall(data, scale),
        data.notes.filter(note => !data.warnings.includes(note)).map(note => el("p.hint.remark", note)),
        drawPhases(data),
        data.ops.length > 0 && [drawTargets(data, scale), drawFallbacks(data, scale), drawOps(data, scale)],
        drawSplits(data, scale),
        drawLayers(data, scale),
        drawShapes(data, scale),
        drawRun(data),
    ];
}

page = { fits: data => data.ops && data.targets && data.splits && data.run, draw: drawReport };
