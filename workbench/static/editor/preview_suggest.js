// Suggest: stretches that are marked in the preview's chart, and the rules that would catch them.
import { UNREACHABLE, post, whenSettled } from "./requests.js";

const PAUSE = 700; // time for the next drag
const ONLY_FOR_THE_CHART = ["device", "zoom_start", "zoom_end"];

export function startSuggesting(form, controls, previewRequest, busyPause) {
  const panel = controls.querySelector("#suggesting").content.firstElementChild.cloneNode(true);
  const [chips, state, found] = ["[data-marks]", "[role=status]", "#suggestions"].map((part) => panel.querySelector(part));
  const shownDevice = () => controls.querySelector("select[data-device]")?.value ?? "";
  let marks = [];
  let isOn = false;
  let answered = ""; // the question that `found` answers

  function request() {
    const body = previewRequest();
    ONLY_FOR_THE_CHART.forEach((name) => body.delete(name));
    for (const mark of marks) for (const [part, value] of Object.entries(mark)) body.append(`mark-${part}`, value);
    return body;
  }

  const question = () => JSON.stringify([...request()]);

  const search = whenSettled(PAUSE, async (isOutdated) => {
    if (!marks.length) return;
    const asked = question();
    const answer = await post(controls.dataset.suggestUrl, request()).catch(() => null);
    if (isOutdated() || !marks.length) return;
    if (answer?.busy) return search(busyPause);
    state.textContent = answer ? "" : UNREACHABLE;
    if (!answer) return;
    found.innerHTML = answer.html;
    found.toggleAttribute("data-stale", false);
    answered = asked;
  });

  function chip(mark) {
    const [start, end] = [mark.start, mark.end].map((time) => localTime(Date.parse(time)));
    const text = `${mark.device} ${start} to ${end.replace(start.slice(0, 11), "")} ×`.trim();
    const button = Object.assign(document.createElement("button"), { type: "button", className: "tg-badge tg-good", textContent: text, title: "Remove" });
    button.addEventListener("click", () => {
      marks = marks.filter((other) => other !== mark);
      show();
    });
    return button;
  }

  function shade(plot, mark) {
    const { start, end } = plot.closest(".tg-chart").dataset;
    const [left, right] = [mark.start, mark.end].map((time) => Math.min(100, Math.max(0, (100 * (Date.parse(time) - start)) / (end - start))));
    if (left === right) return;
    const box = Object.assign(document.createElement("span"), { className: "tg-shade tg-good editor-mark" });
    Object.assign(box.style, { left: `${left}%`, width: `${right - left}%` });
    plot.prepend(box);
  }

  // Called again whenever the preview is drawn anew.
  function show() {
    const button = controls.querySelector("[data-suggest]");
    controls.querySelectorAll(".editor-mark").forEach((box) => box.remove());
    button?.setAttribute("aria-pressed", isOn);
    controls.querySelector("[data-unless-marking]")?.toggleAttribute("data-off", isOn);
    if (!isOn || !button) return panel.remove();
    if (!panel.isConnected) controls.querySelector("[data-place-for-suggestions]").after(panel);
    chips.replaceChildren(...marks.map(chip));
    for (const plot of controls.querySelectorAll(".tg-plot")) {
      marks.filter((mark) => mark.device === shownDevice()).forEach((mark) => shade(plot, mark));
    }
    const isDue = marks.length > 0 && question() !== answered;
    state.textContent = isDue ? "searching…" : "";
    found.toggleAttribute("data-stale", isDue);
    if (isDue) search();
    if (!marks.length) found.innerHTML = answered = "";
  }

  function use(button) {
    const wasCurrent = question() === answered;
    for (const [name, value] of Object.entries(JSON.parse(button.dataset.use))) form.elements[name].value = value;
    for (const other of found.querySelectorAll("[data-use]")) other.setAttribute("aria-pressed", other === button);
    if (wasCurrent) answered = question(); // the list stays, so that the others can be tried too
    form.elements.condition.dispatchEvent(new Event("input", { bubbles: true }));
  }

  controls.addEventListener("click", ({ target }) => {
    if (target.matches("[data-use]")) use(target);
    if (target.matches("[data-suggest]")) {
      isOn = !isOn;
      show();
      panel.scrollIntoView({ block: "nearest" });
    }
  });

  return {
    show,
    forget: () => (marks = []),
    // Whether it took the drag, which otherwise zooms.
    mark({ start, end }) {
      if (!panel.isConnected) return false;
      marks.push({ start, end, device: shownDevice() });
      show();
      return true;
    },
  };
}
