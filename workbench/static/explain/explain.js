// A click in a chart asks about that moment. A touch only shows the read-out, since it has no other way to.
let isTouch = false;
document.addEventListener("pointerdown", (event) => (isTouch = event.pointerType === "touch"));
document.addEventListener("chart:pick", ({ target, detail }) => {
  const question = target.closest("[data-ask]")?.dataset.ask;
  if (!question || isTouch) return;
  const { start, end } = target.closest(".tg-chart").dataset;
  const url = new URL(question, location.href);
  url.searchParams.set("at", detail.at.slice(0, end - start > 60000 ? 19 : 23) + "Z");
  location.assign(url);
});
