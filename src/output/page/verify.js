// `ggscope verify`: the failures first, then every op on every device.
"use strict";

// The results and their tones, gravest first.
const RESULTS = new Map([
    ["wrong", "failed"],
    ["crash", "failed"],
    ["timeout", "failed"],
    ["unverified", "unprobed"],
    ["pass", "full"],
    ["unsupported", "skipped"],
]);

const isFailure = row => RESULTS.get(row.result) === "failed" || Boolean(row.series);

const coveredOutputs = row => row.compared + (row.checksummed ?? 0);

function tally(rows) {
    const groups = groupBy(rows, row => row.result);
    const parts = [...RESULTS].map(([result, tone]) => ({ tone, value: groups.get(result)?.length ?? 0, result }));
    return parts
        .filter(part => part.value > 0)
        .map(part => ({ ...part, title: `${formatCount(part.value)} ${part.result}` }));
}

const describeTally = rows =>
    tally(rows)
        .map(part => part.title)
        .join(", ");

function drawDevice(device, rows) {
    const failed = rows.filter(isFailure).length;
    const passed = rows.filter(row => row.result === "pass").length;
    const known = rows.filter(row => row.known).length;
    const old = rows.filter(row => row.baseline === "old").length;
    const onHost = rows.filter(row => row.host).length;
    const sampled = rows.filter(row => row.result === "pass" && coveredOutputs(row) < row.outputs).length;
    const driver = device.driver && device.driver !== "unknown" && `driver ${device.driver}`;
    const headline =
        failed > 0 ? `${formatCount(failed)} failed` : passed > 0 ? `${formatCount(passed)} passed` : "None judged";
    return el(
        ".card.padded",
        el(
            ".heading",
            el("h3", device.name),
            el(`strong.figure.${failed > 0 ? "bad" : passed > 0 ? "good" : "hint"}`, headline),
        ),
        el("p.hint", [device.description, driver].filter(Boolean).join(" · ")),
        stack(tally(rows)),
        el("p", describeTally(rows)),
        known > 0 && el("p.hint", `Known faults explain ${formatCount(known)} of the failures`),
        old > 0 && el("p.hint", `The baseline has ${formatCount(old)} of the failures`),
        sampled > 0 && el("p.hint", `${formatCount(sampled)} passed on a sample of the outputs`),
        onHost > 0 &&
            el("p", badge("partial", "on host"), ` ${formatCount(onHost)} accepted, but computed on the host`),
    );
}

const BASELINE_MARKS = { new: "new", old: "in the baseline", mended: "failed in the baseline" };
const marksOf = row => [row.known && `known: ${row.known}`, BASELINE_MARKS[row.baseline]].filter(Boolean);

function drawFailure(failure) {
    const summary = el(
        "summary",
        badge("failed", failure.result),
        el("strong", failure.op_name),
        el("span.hint", `${failure.backend_name}, ${plural(failure.cases, "case")}`),
        el("span.detail", failure.detail, marksOf(failure).map(mark => [" ", badge("skipped", mark)])),
    );
    return el(
        "details.failure",
        summary,
        el("p", parameters(`${failure.op_name}(${failure.op_params})`)),
        failure.command && copyable(failure.command),
        failure.shrunk_command && [el("p.hint", "A smaller case that still fails:"), copyable(failure.shrunk_command)],
    );
}

function drawFailures(failures) {
    const list = el(".card.rows");
    const isOld = failure => failure.baseline === "old";
    const order = (a, b) => isOld(a) - isOld(b) || a.gravity - b.gravity || !b.known - !a.known;
    const more = paged(list, [...failures].sort(order), 8, drawFailure);
    list.firstChild.open = true;
    return section(
        "Failures",
        "Cases that fail alike are listed once, the gravest first. Open one for the command that repeats it.",
        list,
        more,
    );
}

function drawVerifyCell(rows) {
    if (rows.length === 0) return { tone: "skipped", text: "", label: "no case" };
    const failed = rows.filter(isFailure).length;
    const passed = rows.filter(row => row.result === "pass").length;
    const unverified = rows.filter(row => row.result === "unverified").length;
    const onHost = rows.some(row => row.host);
    const label = describeTally(rows) + (onHost ? ", some computed on the host" : "");
    if (failed > 0) return { tone: "failed", text: `${SIGNS.failed} ${failed} of ${failed + passed}`, label };
    const doubt = unverified > 0 ? ` ${SIGNS.unprobed} ${unverified}` : "";
    if (passed > 0)
        return {
            tone: onHost ? "partial" : "full",
            text: `${SIGNS.full} ${passed}${doubt}${onHost ? " host" : ""}`,
            label,
        };
    return { tone: unverified > 0 ? "unprobed" : "skipped", text: doubt || null, label };
}

function verifiedCase(row) {
    const error = row.error != null && `error ${formatReal(row.error)}, tolerance ${formatReal(row.tolerance)}`;
    const seen = [
        row.tensor && `${row.tensor}, first in graph ${row.graph}`,
        error,
        row.outputs && `${formatCount(row.compared)} of ${plural(row.outputs, "output")} compared`,
        row.reference && `${row.reference} reference`,
        row.host ? "computed on the host" : row.target && `target ${row.target}`,
    ];
    return {
        tone: isFailure(row) ? "failed" : (RESULTS.get(row.result) ?? "unprobed"),
        label: row.series ? "series" : row.result,
        params: row.op_params,
        note: [row.detail, ...marksOf(row), ...seen].filter(Boolean).join(" · "),
        extra: () => row.command && el("details", el("summary", "Repeat it"), copyable(row.command)),
    };
}

function explainResults(rows) {
    const order = [...RESULTS.keys()];
    const rank = row => (isFailure(row) ? -1 : order.indexOf(row.result));
    return [
        el("p", describeTally(rows)),
        stack(tally(rows)),
        caseList([...rows].sort((a, b) => rank(a) - rank(b)).map(verifiedCase)),
    ];
}

const RESULT_FILTERS = [
    ["All ops", () => true],
    ["With failures", isFailure],
    ["With failures that are not known", row => isFailure(row) && !row.known && row.baseline !== "old"],
    ["With unverified cases", row => row.result === "unverified"],
    ["Computed on the host", row => row.host],
];

function drawResults(data, byDevice) {
    const byOp = groupBy(data.results, row => row.op_name);
    const ops = [...byOp.keys()].sort();
    const rowsOf = (op, device) => byOp.get(op).filter(row => row.backend_name === device);
    const run = facts([
        ["ggml", formatBuild(data.ggml)],
        ["Library", data.ggml?.path],
        ["Seed", data.seed],
        ["Date", data.results[0]?.test_time],
    ]);
    const map = new HeatMap({
        cell: (op, device) => drawVerifyCell(rowsOf(op, device)),
        header: device => stack(tally(byDevice.get(device))),
        explain: (op, device) => explainResults(rowsOf(op, device)),
        home: () => [el("h2", "This run"), run, el("p.hint", `Choose a cell for its cases. ${KEYS_HINT}`)],
    });
    let [terms, rowFilter] = [[], RESULT_FILTERS[0][1]];
    function update() {
        const shown = ops.filter(op =>
            byOp.get(op).some(row => rowFilter(row) && matchesAll(`${op} ${row.detail ?? ""}`, terms)),
        );
        map.draw(shown, [...byDevice.keys()], `${formatCount(shown.length)} of ${plural(ops.length, "op")} shown`);
    }
    update();
    map.element.classList.add("even");
    return section(
        "Every op",
        null,
        el(
            ".toolbar",
            searchBox("Op or message", "norm", query => {
                terms = searchTerms(query);
                update();
            }),
            chooser("Show", RESULT_FILTERS, filter => {
                rowFilter = filter;
                update();
            }),
        ),
        legend([
            ["full", "passed"],
            ["failed", "wrong, crashed or timed out"],
            ["unprobed", "unverified"],
            ["skipped", "unsupported"],
        ]),
        map.element,
    );
}

// The head of the page for `verify -- PROGRAM`, whose order of failures matters.
function drawProgram(data) {
    const total = key => data.coverage.reduce((sum, device) => sum + device[key], 0);
    const { first_failure: first, first_not_finite: notFinite } = data;
    const failure = first && data.results[first.row];
    const title = first
        ? `First failure: ${first.text}`
        : total("judged") > 0
          ? "No node went wrong"
          : "Nothing could be checked";
    const outputs = total("compared") + total("checksummed");
    const remedies = data.remedies.map(remedy => [remedy.change, remedy.result]);
    return [
        intro(
            title,
            `${formatCount(total("judged"))} of ${plural(total("nodes"), "node")} and ${formatCount(outputs)} of ` +
                `${plural(total("outputs"), "output")} were compared with a reference on the program's real inputs, ` +
                `on ggml ${formatBuild(data.ggml)}.`,
        ),
        notices([
            ...(failure ? [failure.detail] : []),
            ...(notFinite ? [`${notFinite.text}: ${data.results[notFinite.row].detail}`] : []),
            ...data.notes,
        ]),
        remedies.length > 0 && section("What avoids it", "Tried on this node with its real inputs.", facts(remedies)),
    ];
}

function drawVerify(data) {
    const byDevice = groupBy(data.results, row => row.backend_name);
    const failed = data.results.filter(isFailure).length;
    const judged = data.results.filter(row => row.result === "pass" || isFailure(row)).length;
    const title =
        failed > 0
            ? `${formatCount(failed)} of ${plural(judged, "claim")} proved false`
            : judged > 0
              ? `${plural(judged, "claim")} checked, and none proved false`
              : "No claim was checked";
    const method = `Cases that a device accepts were computed on it and compared with a reference, on ggml ${formatBuild(data.ggml)}.`;
    return [
        ...(data.coverage ? drawProgram(data) : [intro(title, method)]),
        notices(data.complete === false ? ["The run was stopped early, so some cases are missing."] : []),
        el(
            ".cards",
            data.devices
                .filter(device => byDevice.has(device.name))
                .map(device => drawDevice(device, byDevice.get(device.name))),
        ),
        data.failures.length > 0 && drawFailures(data.failures),
        drawResults(data, byDevice),
    ];
}

page = { fits: data => data.results && data.devices && data.failures, draw: drawVerify };
