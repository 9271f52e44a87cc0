// `ggscope perf`, and `diff` and `table` on its files: for each device, a roofline and the times.
"use strict";

const PLOT = { width: 900, height: 440, left: 64, right: 20, top: 24, bottom: 48 };
const CHANGE_TONES = new Map([
    ["slower", "failed"],
    ["faster", "full"],
    ["same", "skipped"],
]);

function svg(selector, attributes, ...children) {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    element.classList.add(...classes.filter(Boolean));
    Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
    return fill(element, children);
}

// A logarithmic axis over whole powers of ten.
function logAxis(values, from, to) {
    const logs = values.filter(value => value > 0).map(Math.log10);
    const low = Math.floor(logs.reduce((a, b) => Math.min(a, b)) - 0.05);
    const high = Math.ceil(logs.reduce((a, b) => Math.max(a, b)) + 0.05);
    const place = value => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
    const ticks = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index));
    return Object.assign(place, { ticks, least: 10 ** low, most: 10 ** high });
}

const intensityOf = row => row.gflop_per_s / row.gb_per_s;
const nameOfCase = row => `${row.op_name}(${row.op_params})`;

function describePoint(row) {
    const peak = `the ${row.bound ?? "device's"} peak`;
    const share = row.share_of_peak != null && `${formatShare(row.share_of_peak, 0)} of ${peak}`;
    const change = row.change && `${row.change}, ${formatReal(row.ratio)} times the other's time`;
    const figures = [
        formatTime(row.median_us),
        `${formatReal(row.gflop_per_s)} GFLOP/s`,
        `${formatReal(row.gb_per_s)} GB/s`,
    ];
    return `${nameOfCase(row)}: ${[...figures, share, change].filter(Boolean).join(" · ")}`;
}

function drawAxes(x, y) {
    const [left, right, top, bottom] = [x(x.least), x(x.most), y(y.most), y(y.least)];
    const middle = { "text-anchor": "middle" };
    return [
        x.ticks.map(tick => [
            svg("line.grid", { x1: x(tick), x2: x(tick), y1: top, y2: bottom }),
            svg("text", { x: x(tick), y: bottom + 18, ...middle }, formatReal(tick)),
        ]),
        y.ticks.map(tick => [
            svg("line.grid", { x1: left, x2: right, y1: y(tick), y2: y(tick) }),
            svg("text", { x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, formatReal(tick)),
        ]),
        svg("text", { x: (left + right) / 2, y: PLOT.height - 8, ...middle }, "FLOP for each byte"),
        svg("text", { x: 4, y: 12 }, "GFLOP/s"),
    ];
}

// The slope that a bandwidth allows, up to where it meets the peak of arithmetic.
function drawSlope(x, y, bandwidth, peak, kind) {
    const start = Math.max(x.least, y.least / bandwidth);
    const [x1, y1, x2, y2] = [x(start), y(start * bandwidth), x(peak / bandwidth), y(peak)];
    const angle = (Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI;
    const place = { x: 8, y: kind === "cache" ? -7 : 16, transform: `translate(${x1} ${y1}) rotate(${angle})` };
    return [
        svg(`polyline.roof.${kind}`, { points: `${x1},${y1} ${x2},${y2} ${x(x.most)},${y2}` }),
        svg("text.label", place, `${kind} ${formatReal(bandwidth)} GB/s`),
    ];
}

function drawRoofline(rows) {
    const points = rows.filter(row => row.gflop_per_s > 0 && row.gb_per_s > 0);
    if (points.length === 0) return el("p.hint", "No timed case does arithmetic, so there is no roofline.");
    const peak = most(rows, row => row.peak_gflop_per_s);
    const slopes = [
        [most(rows, row => row.peak_cache_gb_per_s), "cache"],
        [most(rows, row => row.peak_gb_per_s), "memory"],
    ].filter(([bandwidth]) => bandwidth > 0 && peak > 0);
    const corners = slopes.flatMap(([bandwidth]) => [peak / bandwidth / 4, (2 * peak) / bandwidth]);
    const x = logAxis([...points.map(intensityOf), ...corners], PLOT.left, PLOT.width - PLOT.right);
    const rates = points.flatMap(row => [row.gflop_per_s, row.gflop_per_s * (row.ratio ?? 1)]);
    const y = logAxis([...rates, peak, peak / 8], PLOT.height - PLOT.bottom, PLOT.top);
    const readout = el("p.readout", { role: "status" }, "Point at a case for its figures.");
    const marks = points.map(row => {
        const [cx, cy] = [x(intensityOf(row)), y(row.gflop_per_s)];
        const change = row.change === "slower" || row.change === "faster" ? row.change : "";
        const label = describePoint(row);
        const attributes = { cx, cy, r: 5.5, tabindex: points.length <= 50 ? 0 : -1, "aria-label": label };
        const point = svg(`circle.point.${change}.${row.bound === "cache" ? "cache" : ""}`, attributes);
        for (const event of ["mouseenter", "focus"]) point.addEventListener(event, () => fill(readout, label));
        if (!change || !(row.ratio > 0)) return point;
        return [svg("line.move", { x1: cx, x2: cx, y1: y(row.gflop_per_s * row.ratio), y2: cy }), point];
    });
    const topRight = { x: x(x.most) - 4, y: y(peak) - 8, "text-anchor": "end" };
    const plot = svg(
        "svg.roofline",
        { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "group", "aria-label": "Roofline" },
        drawAxes(x, y),
        slopes.map(([bandwidth, kind]) => drawSlope(x, y, bandwidth, peak, kind)),
        peak > 0 && svg("text.label", topRight, `${formatReal(peak)} GFLOP/s`),
        marks,
    );
    const hint =
        (slopes.length > 0
            ? "The lines are the measured peaks. A hollow point's data stays in the caches, under the dashed one. "
            : "These results have no peaks. ") +
        (rows.some(row => row.change) ? "A case that changed has a line from its other time. " : "") +
        "Ops that only move data are in the table alone.";
    return el(".card.padded", plot, readout, el("p.hint", hint));
}

function timeColumn(title, median, spread) {
    const show = (value, row) => [
        formatTime(value),
        row[spread] != null && el("span.hint", ` ± ${formatShare(row[spread] / value)}`),
    ];
    return { title, value: row => row[median], show, numeric: true };
}

function timesTable(rows) {
    const columns = [
        { title: "Case", value: nameOfCase, show: name => el("span.long", parameters(name)) },
        textColumn("Model", "model"),
        timeColumn("Time", "median_us", "spread_us"),
        timeColumn("Other", "other_median_us", "other_spread_us"),
        numberColumn("Ratio", "ratio", value => value.toFixed(2)),
        textColumn("Change", "change", change => badge(CHANGE_TONES.get(change), change)),
        numberColumn("GFLOP/s", "gflop_per_s", formatReal),
        numberColumn("GB/s", "gb_per_s", formatReal),
        numberColumn("Of peak", "share_of_peak", share => formatShare(share, 0)),
        textColumn("Peak", "bound"),
        textColumn("Weights", "weights"),
        numberColumn("Runs", "runs"),
        {
            title: "Note",
            value: row => [row.result !== "pass" && row.result, row.detail].filter(Boolean).join(": ") || null,
        },
    ];
    return dataTable(columns, rows, 50);
}

function drawTimedDevice(rows) {
    const first = rows.find(row => row.build_commit) ?? rows[0];
    const other = rows.find(row => row.other_build_commit);
    const clocks = [...new Set(rows.map(row => row.clock).filter(Boolean))];
    const conditions = [
        first.build_commit && `ggml ${formatBuild({ version: first.ggml_version, commit: first.build_commit })}`,
        other && `against ggml ${formatBuild({ version: other.other_ggml_version, commit: other.other_build_commit })}`,
        first.driver && first.driver !== "unknown" && `driver ${first.driver}`,
        first.threads && plural(first.threads, "thread"),
        clocks.length > 0 && `by the ${clocks.map(clock => `${clock}'s`).join(" or ")} clock`,
    ];
    return section(
        [first.backend_name, first.device_description].filter(Boolean).join(": "),
        conditions.filter(Boolean).join(" · "),
        el(".column", drawRoofline(rows), timesTable(rows)),
    );
}

function drawPerf(data) {
    const count = change => formatCount(data.results.filter(row => row.change === change).length);
    const timed = data.results.filter(row => row.median_us != null).length;
    const failed = data.results.filter(row => ["wrong", "crash", "timeout"].includes(row.result)).length;
    // A case that only the old side has belongs with the new side's.
    const runOf = row =>
        [row.backend_name, ...(data.old ? [] : [row.device_description, row.build_commit, row.threads])].join("\n");
    return [
        intro(
            data.compared
                ? `${count("slower")} slower, ${count("faster")} faster, ${count("same")} the same`
                : `${plural(timed, "case")} timed`,
            "Each time is the median of warm samples, of a case whose result was checked first.",
            data.old && `Old, the other: ${formatSide(data.old)}`,
            data.new && `New: ${formatSide(data.new)}`,
        ),
        notices(
            [
                data.complete === false && "The run was stopped early, so some cases are missing.",
                failed > 0 && `${plural(failed, "case")} failed, and so had no time taken.`,
                data.old && "Separate runs also differ by what else the machine was doing.",
            ].filter(Boolean),
        ),
        [...groupBy(data.results, runOf).values()].map(drawTimedDevice),
    ];
}

const pageForOthers = page;
page = {
    fits: data => "compared" in data || pageForOthers?.fits(data),
    draw: data => ("compared" in data ? drawPerf(data) : pageForOthers.draw(data)),
};
