// The form of a records generator shows only the fields that apply to what is chosen.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const holder = document.querySelector("[data-applies]");
  if (!holder) return;
  const form = holder.form;
  const applies = JSON.parse(holder.dataset.applies);
  const tags = form.querySelector('[data-inline="tags"]');
  form.querySelector(".field-points").closest("fieldset").after(tags);

  function showWhatApplies() {
    for (const [name, choosers] of Object.entries(applies)) {
      const part = name === "tags" ? tags : form.elements[name].closest(".form-row");
      const isShown = Object.entries(choosers).every(([chooser, choices]) => choices.includes(form.elements[chooser].value));
      part.style.display = isShown ? "" : "none";
    }
  }

  form.addEventListener("change", showWhatApplies);
  showWhatApplies();
});
