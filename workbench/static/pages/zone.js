// Tells the server the user's time zone: the browser's own, unless another was chosen at the top of a page.
(() => {
  const NAME = "tidegate_zone";
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const told = () => document.cookie.match(`(?:^|; )${NAME}=([^;]*)`)?.[1];

  // Whether that is news to the server.
  function tell(zone = localStorage.getItem(NAME) ?? own) {
    const before = told();
    document.cookie = `${NAME}=${zone}; path=/admin/; max-age=31536000; samesite=lax`;
    return told() !== before;
  }

  const isNews = tell();
  document.addEventListener("DOMContentLoaded", () => {
    const choice = document.querySelector("select[data-zone]");
    if (!choice) return;
    if (isNews && choice.dataset.zone !== told() && "mayReload" in choice.dataset) return location.reload();
    // A form's times are read in the zone that it showed, even if another tab has chosen another since.
    document.addEventListener("submit", () => tell(choice.dataset.zone), true);
    const offer = () => {
      if (choice.length) return;
      const zones = new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
      choice.append(new Option(`This browser's (${own})`, ""), ...[...zones].map((zone) => new Option(zone)));
      choice.value = localStorage.getItem(NAME) ?? "";
    };
    for (const name of ["pointerenter", "focus"]) choice.addEventListener(name, offer);
    choice.addEventListener("change", () => {
      if (choice.value) localStorage.setItem(NAME, choice.value);
      else localStorage.removeItem(NAME);
      tell();
      location.reload();
    });
  });
})();
