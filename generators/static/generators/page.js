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
    if (mine === newest) preview.innerHTML = html ?? "The preview could not be loaded. Reload the page.";
  }

  function changed() {
    showWhatApplies();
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
  showPreview();

  async function followRun() {
    // Not while it is being used, or a click could land on a button that has just been replaced.
    const isInUse = () => panel.matches(":focus-within, :active") || panel.contains(getSelection().anchorNode) && !getSelection().isCollapsed;
    const html = document.hidden || isInUse() ? null : await fetched("run/");
    if (html !== null && !isInUse()) panel.innerHTML = html;
    setTimeout(followRun, 2000);
  }
  if (panel) setTimeout(followRun, 2000);
});
