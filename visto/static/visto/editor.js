// A copy of the text lies behind the text area, with a number for each line and a mark on those with a problem.

const source = document.querySelector(".editor textarea");
const lines = document.querySelector(".editor .lines");
let unsaved = false;

function draw() {
  lines.replaceChildren(
    ...source.value.split("\n").map((text) => Object.assign(document.createElement("div"), { textContent: text || " " })),
  );
  for (const problem of document.querySelectorAll("#checked [data-line]")) {
    lines.children[problem.dataset.line - 1]?.classList.add(problem.classList.contains("error") ? "error" : "warning");
  }
}

source.addEventListener("input", () => {
  unsaved = true;
  draw();
});
document.addEventListener("htmx:afterSwap", draw);
document.getElementById("checked").addEventListener("click", (event) => {
  const line = event.target.closest("[data-line]")?.dataset.line;
  if (!line) return;
  const end = source.value.split("\n").slice(0, line).join("\n").length;
  source.focus();
  source.setSelectionRange(end, end);
  lines.children[line - 1]?.scrollIntoView({ block: "center" });
});
source.form.addEventListener("submit", () => (unsaved = false));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
draw();
