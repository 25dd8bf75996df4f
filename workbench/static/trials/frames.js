// Shows a report in a frame as tall as it is, and loads it again when the part that it follows has a new version.
const LEFT_ALONE = 8000; // after it was touched, since loading it again would undo a zoom

function follow(holder) {
  const part = document.getElementById(holder.dataset.follows);
  let [shown, touchedAt] = ["", -Infinity];

  function show(frame) {
    const body = frame.contentDocument?.body;
    if (!body || !frame.isConnected) return;
    while (frame.previousElementSibling) frame.previousElementSibling.remove();
    const fit = () => {
      frame.style.height = `${Math.ceil(body.parentElement.getBoundingClientRect().height)}px`;
      frame.toggleAttribute("data-shown", Boolean(body.querySelector("main, .alone")));
    };
    new ResizeObserver(() => requestAnimationFrame(fit)).observe(body);
    fit();
    body.addEventListener("pointerdown", () => (touchedAt = performance.now()));
  }

  function update() {
    const { version } = part.querySelector("[data-version]").dataset;
    if (version === shown || performance.now() < touchedAt + LEFT_ALONE) return;
    shown = version;
    if (!version) return holder.replaceChildren();
    const frame = Object.assign(document.createElement("iframe"), { src: holder.dataset.frame, title: holder.dataset.title });
    frame.addEventListener("load", () => show(frame));
    holder.append(frame);
  }

  let scrolled = 0; // a wide table would jump back at each refresh
  part.addEventListener("scroll", ({ target }) => (scrolled = target.scrollLeft), { capture: true });
  new MutationObserver(() => {
    part.querySelector(".tg-scroll")?.scrollTo(scrolled, 0);
    update();
  }).observe(part, { childList: true });
  update();
}

document.querySelectorAll("[data-frame]").forEach(follow);
