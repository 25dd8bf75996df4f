// Asks for each flapping trigger's backtests in turn, since few may run at once.
for (const link of document.querySelectorAll("a[data-advice]")) {
  const words = link.textContent;
  link.textContent = "Backtesting…";
  const answer = await fetch(link.href, { redirect: "manual" }).catch(() => null);
  if (answer?.ok) link.outerHTML = await answer.text();
  else link.textContent = words;
}
