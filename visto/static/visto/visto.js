// Behaviour that any page can ask for with a data attribute.

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// The server's present view of this page, or null when it cannot be had.
async function fetchPage() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    if (!response.ok || response.redirected) return null;
    return new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return null;
  }
}

// An element with data-live is replaced by its fresh copy for as long as that copy has the attribute.
async function refreshLive(delay) {
  const shown = document.querySelector("[data-live]");
  if (!shown) return;
  const fresh = document.hidden ? null : (await fetchPage())?.getElementById(shown.id);
  const inUse = shown.querySelector("textarea:focus, :is(a, button):hover") || !getSelection().isCollapsed;
  if (fresh && !inUse) {
    for (const open of shown.querySelectorAll("details[open][id]")) {
      fresh.querySelector(`#${open.id}`)?.setAttribute("open", "");
    }
    const focusable = (root) => [...root.querySelectorAll("a, button, summary")];
    const focused = focusable(shown).indexOf(document.activeElement);
    shown.replaceWith(fresh);
    focusable(fresh)[focused]?.focus({ preventScroll: true });
  }
  setTimeout(refreshLive, delay, Math.min(delay * 1.5, 4000));
}
setTimeout(refreshLive, 300, 500);

// A key with no modifier, pressed outside a text field.
function shortcut(event) {
  const typing = event.target.matches("textarea, select, input:not([type=checkbox])");
  return typing || event.ctrlKey || event.metaKey || event.altKey ? null : event.key;
}

// A key only moves the focus to its control, so that a stray one never decides anything.
document.addEventListener("keydown", (event) => {
  const key = shortcut(event);
  const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  if (!control) return;
  event.preventDefault();
  control.focus();
});
