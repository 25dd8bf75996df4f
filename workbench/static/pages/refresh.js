// Keeps each [data-every] element fresh, by asking for its data-part of this page or for its data-source.
// One with data-fresh asks for the whole page instead, and takes from it the elements which that selector names.
// A data-source with no data-every is asked for only when the period changes, and while it holds a [data-awaited].
const REST_FACTOR = 5; // it rests at least this many times as long as the server took
const PATIENCE = 30000;
const RETRY = 2000;
const READING_TIME = 10000; // a pointer that has lain still for longer was only left there
const MAX_HOLD = 300000; // after which so was a selection or an open form, as on a screen on a wall

const failing = new Set();
const turns = new WeakMap();
const banner = Object.assign(document.createElement("div"), { className: "tg-stale", role: "alert" });
const parts = [...document.querySelectorAll("[data-every], [data-source]")];
let isPressing = false;
let movedAt = 0;

function addressOf(part) {
  const source = new URL(part.dataset.source ?? location.pathname, location.href);
  const url = new URL(source.pathname + location.search, source);
  source.searchParams.forEach((value, name) => url.searchParams.set(name, value));
  if (part.dataset.part) url.searchParams.set("part", part.dataset.part);
  return url;
}

// New content would swallow a click, a drag, a selection, a chart's read-out or a typed time.
function isInUse(part) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(part, true);
  const idle = performance.now() - movedAt;
  const isRead = idle < READING_TIME && part.querySelector(".tg-readout");
  const isHeld = idle < MAX_HOLD && (isPressing || isSelected || part.querySelector(".tg-between[open]"));
  return isRead || isHeld || part.dataset.paused === "true";
}

function replace(part, html) {
  const focusable = () => [...part.querySelectorAll("a[href], button")];
  const nameOf = (element) => element.id || element.href;
  const focused = part.contains(document.activeElement) && nameOf(document.activeElement);
  const scrolled = part.querySelector("[data-keep-scroll]")?.scrollTop;
  part.innerHTML = html;
  if (focused) focusable().find((element) => nameOf(element) === focused)?.focus({ preventScroll: true });
  if (scrolled) part.querySelector("[data-keep-scroll]")?.scrollTo(0, scrolled);
  if (part.dataset.reloadOn && part.querySelector(part.dataset.reloadOn)) location.reload();
}

function takeFresh(part, html) {
  const byPlace = (page) => new Map([...page.querySelectorAll(part.dataset.fresh)].map((one, index) => [placeOf(one, index), one]));
  const [shown, fresh] = [document, new DOMParser().parseFromString(html, "text/html")].map(byPlace);
  if (shown.has(0) && shown.size !== fresh.size) return; // another form, so their places do not match
  for (const [place, element] of shown) {
    const markup = fresh.get(place)?.innerHTML ?? element.innerHTML;
    if (markup !== element.innerHTML && !isInUse(element)) element.innerHTML = markup;
  }
}

// A list's rows may have moved, so a cell goes by its row's first link.
const placeOf = (element, index) => element.id || (element.matches("td") ? `${element.parentElement.querySelector("a")?.getAttribute("href")} ${element.cellIndex}` : index);

function report(part, reason) {
  failing[reason ? "add" : "delete"](part);
  if (!failing.size) return banner.remove();
  if (reason) banner.textContent = `This page is out of date: ${reason}`;
  document.body.append(banner);
}

async function load(part, evenIfInUse) {
  const turn = Symbol();
  turns.set(part, turn);
  const retry = () => part.dataset.every || setTimeout(() => turns.get(part) === turn && load(part, true), RETRY);
  const fail = (reason) => {
    report(part, `${reason} Trying again…`);
    retry();
  };
  try {
    const answer = await fetch(addressOf(part), { redirect: "manual", signal: AbortSignal.timeout(PATIENCE) });
    if (answer.type === "opaqueredirect") {
      if (part.dataset.fresh) part.dataset.paused = true; // each try would leave a warning for the next page
      return report(part, `${part.dataset.fresh ? "it was deleted, or " : ""}you were logged out. Load it again.`);
    }
    if (answer.status === 404) return report(part, "what it shows was deleted.");
    if (!answer.ok) return fail(`Tidegate answered ${answer.status}.`);
    const html = await answer.text();
    if (turns.get(part) === turn && (evenIfInUse || !isInUse(part))) (part.dataset.fresh ? takeFresh : replace)(part, html);
    report(part, "");
    if (part.querySelector("[data-awaited]")) retry();
  } catch {
    fail("Tidegate does not answer.");
  }
}

async function keepFresh(part) {
  if (!part.dataset.every) return part.querySelector("[data-awaited]") && load(part, true);
  if (part.dataset.source) await load(part, true);
  for (let took = 0; ; ) {
    await new Promise((wake) => setTimeout(wake, Math.max(part.dataset.every * 1000, took * REST_FACTOR)));
    const began = performance.now();
    if (!document.hidden && !isInUse(part)) await load(part, false);
    took = Math.min(performance.now() - began, PATIENCE / REST_FACTOR);
  }
}

export const refreshAll = () => parts.filter((part) => part.dataset.paused !== "true").forEach((part) => load(part, true));

document.addEventListener("pointerdown", (event) => (isPressing = event.button === 0));
for (const name of ["pointerup", "pointercancel", "pointermove"]) {
  document.addEventListener(name, (event) => (isPressing &&= event.buttons === 1));
}
for (const name of ["pointerdown", "pointermove", "wheel", "keydown"]) {
  document.addEventListener(name, () => (movedAt = performance.now()), { passive: true });
}
// Another tab chose another zone, which new parts would come in. A page with a data-source has a form to lose.
addEventListener("storage", ({ key }) => key === "tidegate_zone" && parts.some((part) => part.dataset.part) && location.reload());
parts.forEach(keepFresh);
