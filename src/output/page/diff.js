// `ggscope diff`: plain tables, under the names of the two sides.
"use strict";

function drawDiff({ old, new: fresh, ...changes }) {
    const nameOf = side => (side.ggml && old.ggml !== fresh.ggml ? `ggml ${side.ggml}` : side.path);
    const title = `From ${nameOf(old)} to ${nameOf(fresh)}`;
    return drawPlain(changes, intro(title, `Old: ${formatSide(old)}`, `New: ${formatSide(fresh)}`));
}

page = { fits: data => data.old && data.new, draw: drawDiff };
