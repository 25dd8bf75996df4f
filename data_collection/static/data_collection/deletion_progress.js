// Loads the list again while a deletion runs, unless one is being chosen to cancel.
if (document.querySelector("#result_list progress")) {
  setInterval(() => document.querySelector("input.action-select:checked") || location.reload(), 2000);
}
