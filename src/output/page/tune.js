// `ggscope tune`: for each shape, the candidates side by side.
"use strict";

const OUTCOMES = {
    wrong: "wrong result",
    unsupported: "unsupported",
    missing: "not in this ggml",
    "over-limit": "over the memory limit",
    "no-memory": "out of memory",
    "not-run": "not run",
};

function timeBar(candidate, longest, tone) {
    const [median, spread] = [candidate.median_us, candidate.spread_us ?? 0];
    const percent = value => `${100 * ratio(Math.max(0, value), longest)}%`;
    const whisker =
        spread > 0 &&
        el("span.whisker", {
            style: { left: percent(median - spread), width: percent(Math.min(median, spread) + spread) },
        });
    const text = [
        el("strong", formatTime(median)),
        candidate.spread_us != null && el("span.hint", ` ± ${formatTime(spread)}`),
    ];
    return el(".measure", el("span.track", stack([{ tone, value: median }], longest), whisker), el("span", text));
}

function drawCandidate(candidate, choice) {
    const chosen = candidate.name === choice.choice;
    const tone = chosen ? "device0" : "skipped";
    const longest = most(choice.candidates, each => each.median_us + (each.spread_us ?? 0));
    const largest = most(choice.candidates, each => each.memory_bytes);
    const outcome = badge(
        candidate.valid === false ? "failed" : "skipped",
        OUTCOMES[candidate.outcome] ?? candidate.outcome,
    );
    const error =
        candidate.error == null ? UNKNOWN : `${formatReal(candidate.error)} /  ${formatReal(candidate.tolerance)}`;
    return el(
        "tr",
        el("th", { scope: "row" }, el("span.mono", candidate.name), " ", chosen && badge("full", "✓ chosen")),
        el(
            "td",
            candidate.median_us != null && timeBar(candidate, longest, tone),
            candidate.outcome !== "valid" && [outcome, " ", el("span.hint", candidate.detail)],
            candidate.outcome === "valid" && candidate.median_us == null && el("span.hint", "right, and not timed"),
        ),
        el(
            "td",
            candidate.memory_bytes == null
                ? UNKNOWN
                : el(
                      ".measure.short",
                      el("span.track", stack([{ tone, value: candidate.memory_bytes }], largest)),
                      el("span", formatBytes(candidate.memory_bytes)),
                  ),
        ),
        el("td.number", candidate.samples || UNKNOWN),
        el("td.number", error),
    );
}

function candidateTable(choice) {
    const titles = [
        el("th", "Candidate"),
        el("th", "Median time and spread"),
        el("th", "Memory"),
        el("th.number", "Samples"),
        el("th.number", "Error / allowed"),
    ];
    return el(
        ".scroller",
        el(
            "table.candidates",
            el("thead", el("tr", titles)),
            el(
                "tbody",
                choice.candidates.map(each => drawCandidate(each, choice)),
            ),
        ),
    );
}

function drawChoice(choice) {
    const notes = [
        choice.runs != null && `${plural(choice.runs, "run")} in the workload`,
        choice.cached && "from the cache",
        choice.date,
    ];
    return el(
        ".card.padded",
        el(".heading", el("h3", parameters(choice.shape)), el("span.hint", notes.filter(Boolean).join(" · "))),
        candidateTable(choice),
        el("p.hint", choice.why),
    );
}

function drawVerdict(verdict, choices) {
    const wins = [...groupBy(choices, choice => choice.choice)].map(
        ([name, list]) => `${name} for ${formatCount(list.length)}`,
    );
    const saving =
        verdict.saved_us != null &&
        `Choosing by shape would save ${formatTime(verdict.saved_us)} of the ${formatTime(verdict.traced_us)} that these ops take as traced.`;
    return el(
        ".card.padded",
        el("h3.hint", `${verdict.family} on ${verdict.device}`),
        el("strong.figure", `Use ${verdict.choice}`),
        el("p", verdict.why),
        choices.length > 1 &&
            el(
                "p.hint",
                `That is the one switch for all ${choices.length} shapes. Shape by shape: ${wins.join(", ")}.`,
            ),
        saving && el("p", saving),
    );
}

function drawSettings(data) {
    const settings = data.settings ?? {};
    const devices = (data.devices ?? []).map(device => [
        device.name,
        [device.description, device.driver !== "unknown" && device.driver].filter(Boolean).join(" · "),
    ]);
    return section(
        "Settings",
        null,
        el(
            ".card.padded",
            facts([
                ["ggml", formatBuild(data.ggml)],
                ...devices,
                ["Mode", settings.mode],
                ["Threads", settings.threads || null],
                ["Least gain", settings.min_gain != null && formatShare(settings.min_gain, 0)],
                ["Memory limit", settings.memory_limit_bytes != null && formatBytes(settings.memory_limit_bytes)],
                ["Cache", settings.cache ?? data.cache],
            ]),
        ),
    );
}

function drawTune(data) {
    const titleOfGroup = each => `${each.family} on ${each.device}`;
    const groups = groupBy(data.choices, titleOfGroup);
    const sections = [...groups].map(([title, choices]) => {
        const list = el(".column");
        return section(title, null, list, paged(list, choices, 20, drawChoice));
    });
    return [
        intro(
            "Which implementation to use",
            "A candidate must match the reference before it may win, and a gain inside the noise leaves the default in place. " +
                "Shorter bars are better, and a whisker is one standard deviation to either side.",
        ),
        el(
            ".cards",
            (data.verdicts ?? []).map(verdict => drawVerdict(verdict, groups.get(titleOfGroup(verdict)) ?? [])),
        ),
        sections.length > 0 ? sections : el("p", "There is no choice to show."),
        drawSettings(data),
    ];
}

function drawProgram(program) {
    const times = value => (value == null ? UNKNOWN : `${value.toFixed(2)}×`);
    const memory = (before, after) => before != null && after != null && `${formatBytes(before)} → ${formatBytes(after)}`;
    const phases = program.phases.map(phase => [
        phase.name,
        `${formatTime(phase.before_us)} → ${formatTime(phase.after_us)}, ${times(phase.speedup)}` +
            (phase.spread == null ? "" : ` ± ${phase.spread.toFixed(2)}`),
    ]);
    const trials = program.trials.map(trial =>
        el(
            "tr",
            el("th", { scope: "row" }, el("span.mono", trial.change), " ", trial.kept && badge("full", "✓ kept")),
            el("td.number", times(trial.speedup)),
            el("td", trial.outcome, " ", el("span.hint", trial.detail)),
        ),
    );
    const titles = el("tr", el("th", "Change"), el("th.number", "Speedup"), el("th", "Outcome"));
    return [
        intro("Which command to run", program.verdict),
        el(
            ".card.padded",
            [program.command, ...program.modelfile].map(line => el("p.mono", line)),
            facts([
                ...phases,
                ["Host memory", memory(program.memory.host_bytes_before, program.memory.host_bytes_after) || null],
                ["GPU memory", memory(program.memory.gpu_bytes_before, program.memory.gpu_bytes_after) || null],
            ]),
            program.notes.map(note => el("p.hint", note)),
        ),
        section(
            "Trials",
            "Each is on top of those kept before it.",
            el(".card.padded", el(".scroller", el("table.candidates", el("thead", titles), el("tbody", trials)))),
        ),
    ];
}

page = {
    fits: data => data.choices || data.program,
    draw: data => (data.program ? drawProgram(data.program) : drawTune(data)),
};
