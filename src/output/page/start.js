// Draws the document once it has loaded. A command's own script sets `page`.
"use strict";

// { fits(data), draw(data) }. A document that does not fit, such as that of `table --check`, gets plain tables.
let page = null;

function offerSchemes(button) {
    const system = matchMedia("(prefers-color-scheme: dark)");
    const use = dark => {
        document.documentElement.classList.toggle("dark", dark);
        button.setAttribute("aria-pressed", dark);
    };
    use(system.matches);
    system.addEventListener("change", () => use(system.matches));
    button.addEventListener("click", () => use(!document.documentElement.classList.contains("dark")));
}

function saveAs(name, text) {
    const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
    el("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
}

addEventListener("keydown", event => {
    const search = document.querySelector("input[type=search]");
    if (event.key === "/" && search && !event.target.matches("input")) {
        search.focus();
        event.preventDefault();
    }
});

addEventListener("DOMContentLoaded", () => {
    const view = document.getElementById("view");
    const text = document.getElementById("data")?.textContent;
    offerSchemes(document.getElementById("scheme"));
    document
        .getElementById("save")
        .addEventListener("click", () => saveAs(`ggscope-${document.documentElement.dataset.command}.json`, text));
    let data;
    try {
        data = JSON.parse(text);
    } catch {
        fill(
            view,
            intro("This page is cut off", "The command that wrote it did not finish, or the file was copied in part."),
        );
        return;
    }
    fill(view, page?.fits(data) ? page.draw(data) : drawPlain(data));
});
