// Choosing a period, a field or a device; pausing the tail; copying a command.
import { refreshAll } from "./refresh.js";

const PERIOD = ["last", "from", "to"];

function show(url) {
  history.pushState(null, "", url);
  refreshAll();
}

addEventListener("popstate", refreshAll);

document.addEventListener("chart:zoom", ({ detail }) => {
  const url = new URL(location.href);
  url.searchParams.delete("last");
  url.searchParams.set("from", detail.start);
  url.searchParams.set("to", detail.end);
  show(url);
});

function choose(form, reset) {
  const query = new URLSearchParams([...new FormData(form)].filter(([name, value]) => value && name !== reset));
  for (const [name, value] of new URLSearchParams(location.search)) {
    if (name === "name" || PERIOD.includes(name)) query.set(name, value);
  }
  location.search = query;
}

for (const form of document.querySelectorAll("[data-submit-on-change]")) {
  form.addEventListener("change", ({ target }) => choose(form, target.dataset.resets));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    choose(form);
  });
}

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-in-place], [data-pause], [data-copy]");
  if (!control || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (control.href) {
    show(control.href);
  } else if (control.dataset.pause) {
    const paused = control.getAttribute("aria-pressed") !== "true";
    control.setAttribute("aria-pressed", paused);
    control.textContent = paused ? "Resume" : "Pause";
    document.querySelector(`[data-part="${control.dataset.pause}"]`).dataset.paused = paused;
  } else {
    // The clipboard API needs HTTPS, which a field site seldom has.
    getSelection().selectAllChildren(control.previousElementSibling);
    if (!document.execCommand("copy")) return;
    control.textContent = "Copied";
    getSelection().removeAllRanges();
  }
});
