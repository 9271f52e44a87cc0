// Numbers for people. What was not observed is null, and shows as a dash and never as zero.
"use strict";

const UNKNOWN = "–";
const counter = new Intl.NumberFormat("en-US");
const rounder = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

const formatCount = count => (count == null ? UNKNOWN : counter.format(count));
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const capitalise = text => text.charAt(0).toUpperCase() + text.slice(1);

function formatReal(value) {
    if (value == null) return UNKNOWN;
    return value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential(1) : rounder.format(value);
}

function formatScaled(value, step, units) {
    if (value == null) return UNKNOWN;
    let unit = 0;
    for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= step;
    return `${rounder.format(value)}\u00a0${units[unit]}`;
}

const formatTime = microseconds => formatScaled(microseconds, 1000, ["µs", "ms", "s"]);
const formatBytes = bytes => formatScaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

// Rounding never makes a part look like all or nothing.
function formatShare(share, decimals = 1) {
    if (share == null) return UNKNOWN;
    const least = 10 ** -decimals;
    const percent = 100 * share;
    if (percent > 0 && percent < least) return `<${least.toFixed(decimals)}%`;
    return percent < 100 && percent > 100 - least ? `>${100 - least}%` : `${percent.toFixed(decimals)}%`;
}

// One side of `diff`.
const formatSide = side => `${side.path}, ggml ${side.ggml ?? "version not recorded"}`;

const formatBuild = ggml =>
    ggml && (ggml.commit && ggml.commit !== ggml.version ? `${ggml.version} (${ggml.commit})` : ggml.version);
