// A generator's page: repeated rows, the preview as you type, and the state of its run.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const preview = document.getElementById("preview");
  if (!preview) return;
  const form = preview.closest("form");
  const panel = document.getElementById("run-panel");

  // Hidden inputs are disabled too, which keeps a table of many columns within the limit on a form's fields.
  function showWhatApplies() {
    for (const row of form.querySelectorAll(".generator-row:not([data-switch=''])")) {
      const chooser = row.querySelector(`select[name$="-${row.dataset.switch}"]`);
      const chosen = chooser.value || chooser.selectedOptions[0].text;
      for (const cell of row.querySelectorAll("[data-shown-for]:not([data-shown-for=''])")) {
        cell.hidden = !cell.dataset.shownFor.split(" ").includes(chosen);
        cell.querySelector("input, select").disabled = cell.hidden;
      }
    }
    for (const input of form.querySelectorAll("[data-replaces]")) {
      for (const name of input.dataset.replaces.split(" ")) {
        form.querySelector(`[data-inline="${name}"]`).hidden = input.value.trim() !== "";
      }
    }
  }

  async function fetched(path, options) {
    const answer = await fetch(path + location.search, options).catch(() => null);
    return answer?.ok && !answer.redirected ? answer.text() : null;
  }

  let newest = 0;
  let timer;
  async function showPreview() {
    const mine = ++newest;
    const html = await fetched("preview/", preview.dataset.editable ? { method: "POST", body: new FormData(form) } : {});
    if (mine === newest) preview.innerHTML = html ?? "The preview could not be loaded. Check the connection, and that you are still logged in.";
  }

  // Any change but that of Autostart makes a new version, and a run is of one version.
  const settings = () => JSON.stringify([...new FormData(form)]
    .filter(([name]) => name !== "autostart" && name !== "csrfmiddlewaretoken")
    .map(([name, value]) => [name, value.name ?? value]));
  let asOpened;
  function warnOfEnding() {
    const status = panel?.querySelector("[data-status]").dataset.status;
    const next = { running: "and starts a new one", paused: "which cannot be resumed then" }[status];
    form.dataset.confirm = next && settings() !== asOpened ? `This change ends the current run, ${next}. Save?` : "";
  }

  function changed() {
    showWhatApplies();
    warnOfEnding();
    clearTimeout(timer);
    timer = setTimeout(showPreview, 500);
  }

  form.addEventListener("input", changed);
  form.addEventListener("click", ({ target }) => {
    if (target.matches("[data-remove]")) {
      target.closest(".generator-row").remove();
    } else if (target.matches("[data-add]")) {
      const inline = target.closest("[data-inline]");
      const total = inline.querySelector("[name$=TOTAL_FORMS]");
      const rows = inline.querySelector("[data-rows]");
      rows.insertAdjacentHTML("beforeend", inline.querySelector("template").innerHTML.replaceAll("__prefix__", total.value++));
      rows.lastElementChild.querySelector("input, select").focus();
    } else {
      return;
    }
    changed();
  });
  showWhatApplies();
  if (!("refused" in preview.dataset)) asOpened = settings();
  warnOfEnding();
  showPreview();

  async function followRun() {
    // Not while it is being used, or a click could land on a button that has just been replaced.
    const isInUse = () => panel.matches(":focus-within, :active") || panel.contains(getSelection().anchorNode) && !getSelection().isCollapsed;
    const html = document.hidden || isInUse() ? null : await fetched("run/");
    if (html !== null && !isInUse()) panel.innerHTML = html;
    warnOfEnding();
    setTimeout(followRun, 2000);
  }
  if (panel) setTimeout(followRun, 2000);
});
