// The inbox keeps itself up to date. A row is an approval and its digest, so an edited call is a new row.

const list = document.getElementById("requests");
const all = document.getElementById("all");
const boxes = () => [...list.querySelectorAll("input:enabled")];
let latest = null;

// A finger gives no warning of where it will land, so on a touch screen rows always keep their places.
const mustKeepStill = () => !document.hidden && (list.matches(":hover") || matchMedia("(hover: none)").matches);

function reconcile() {
  if (!latest) return;
  const still = mustKeepStill();
  const focused = document.activeElement;
  const shown = new Map([...list.children].map((row) => [row.dataset.request, row]));
  let place = 0;
  for (const fresh of latest.children) {
    const row = shown.get(fresh.dataset.request) ?? fresh.cloneNode(true);
    shown.delete(fresh.dataset.request);
    if (still) {
      if (!row.isConnected) list.append(row);
      continue;
    }
    if (row.classList.contains("gone")) {
      row.replaceChildren(...fresh.cloneNode(true).children);
      row.classList.remove("gone");
    }
    row.querySelector(".due").replaceWith(fresh.querySelector(".due").cloneNode(true));
    if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
    place += 1;
  }
  for (const row of shown.values()) still ? markGone(row) : row.remove();
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  showSelection();
}

function markGone(row) {
  row.classList.add("gone");
  row.querySelector(".due span").textContent = list.dataset.gone;
  for (const box of row.querySelectorAll("input")) Object.assign(box, { checked: false, disabled: true });
}

function showSelection() {
  if (!all) return;
  const count = boxes().filter((box) => box.checked).length;
  const label = document.getElementById("selected");
  label.textContent = count ? `${label.dataset.some}: ${count}` : label.dataset.none;
  all.checked = count > 0 && count === boxes().length;
  all.indeterminate = count > 0 && !all.checked;
  for (const button of document.querySelectorAll("#inbox [name=decision]")) button.disabled = !count;
}

async function refresh() {
  const page = await fetchPage();
  document.getElementById("offline").hidden = Boolean(page);
  if (page) {
    document.title = page.title;
    latest = page.getElementById("requests");
    reconcile();
  }
  setTimeout(refresh, document.hidden ? 10000 : 2000);
}

all?.addEventListener("change", () => {
  for (const box of boxes()) box.checked = all.checked;
  showSelection();
});
list.addEventListener("change", showSelection);
list.addEventListener("mouseleave", () => setTimeout(reconcile, 300));

document.addEventListener("keydown", (event) => {
  const key = shortcut(event);
  const rows = [...list.children];
  const at = rows.indexOf(document.activeElement.closest("li"));
  const step = { j: 1, k: -1 }[key] ?? (at >= 0 && { ArrowDown: 1, ArrowUp: -1 }[key]);
  if (step) {
    event.preventDefault();
    rows[Math.max(at + step, 0)]?.querySelector("a").focus();
  } else if (key === "x") {
    rows[at]?.querySelector("input")?.click();
  }
});

showSelection();
setTimeout(refresh, 2000);
