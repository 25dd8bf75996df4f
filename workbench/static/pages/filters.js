// A choice among the filters is a link. It takes along what was typed in their boxes, and not yet applied.
document.addEventListener("click", ({ target }) => {
  const link = target.closest("#filter-form li a");
  if (!link) return;
  const query = new URLSearchParams(link.search);
  for (const box of link.closest("form").querySelectorAll("input[type=text]")) {
    if (box.value !== box.defaultValue) query.set(box.name, box.value);
  }
  link.search = query;
});
