// Uploads logs one after another, a part at a time. A part that fails is sent again for a while.
import { refreshAll } from "../pages/refresh.js";

const PATIENCE = 60000;
const PART_TIMEOUT = 600000;
const form = document.getElementById("upload");
let queue = Promise.resolve();
let waiting = 0;

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const isRules = (file) => /\.ya?ml$/i.test(file.name);

async function request(method, url, body, signal, patience = PATIENCE) {
  const isBytes = body instanceof ArrayBuffer;
  const headers = { "X-CSRFToken": form.csrfmiddlewaretoken.value, "Content-Type": `application/${isBytes ? "octet-stream" : "json"}` };
  for (let wait = 250, deadline; ; wait = Math.min(2 * wait, 5000)) {
    const signals = AbortSignal.any([AbortSignal.timeout(PART_TIMEOUT), ...(signal ? [signal] : [])]);
    const answer = await fetch(url, { method, headers, body: isBytes ? body : JSON.stringify(body), signal: signals }).catch(() => null);
    signal?.throwIfAborted();
    const said = await answer?.json().catch(() => null);
    if (answer?.ok && (said || answer.status === 204)) return said;
    const reason = said ? Object.values(said).flat().join(" ") : answer ? `The server answered ${answer.status}.` : "Tidegate does not answer.";
    deadline ??= Date.now() + patience;
    if ((answer?.status >= 400 && answer.status < 500) || Date.now() >= deadline) throw new Error(reason);
    await new Promise((wake) => setTimeout(wake, wait));
  }
}

function read(blob) {
  return blob.arrayBuffer().catch(() => {
    throw new Error("The browser cannot read it. If it is a folder, zip it.");
  });
}

async function sendLog(file, scenario, bar, signal) {
  await read(file.slice(0, 1));
  const upload = await request("POST", form.action, { name: file.name, size: file.size, campaign: form.dataset.campaign, scenario }, signal);
  const url = `${form.action}${upload.id}/`;
  try {
    for (let number = 0, start = 0; start < file.size; number++, start += upload.part_size) {
      bar.value = start / file.size;
      await request("PUT", `${url}parts/${number}/`, await read(file.slice(start, start + upload.part_size)), signal);
    }
  } catch (failure) {
    await request("DELETE", url, undefined, undefined, 0).catch(() => {}); // else the worker gives it up
    throw failure;
  }
  const { trial, is_new, page } = await request("POST", `${url}finish/`);
  return is_new ? null : ["is already trial ", element("a", { href: page, textContent: trial.name })];
}

async function sendRules(file, signal) {
  await request("PATCH", form.dataset.campaign, { rules: await file.text() }, signal);
  const page = new DOMParser().parseFromString(await (await fetch(form.dataset.page)).text(), "text/html");
  document.getElementById("rules").replaceWith(page.getElementById("rules"));
  return ["now judges this campaign."];
}

function add(file) {
  const list = form.querySelector("ul");
  const [stopping, scenario] = [new AbortController(), form.scenario?.value || null];
  const [name, bar] = [element("b", { textContent: file.name, className: "tg-strong" }), element("progress", { value: 0 })];
  const cancel = element("button", { type: "button", textContent: "Cancel", className: "tg-button tg-small" });
  cancel.onclick = () => stopping.abort(new Error("It was cancelled."));
  const row = list.appendChild(element("li", { className: "tg-row" }));
  row.append(name, bar, cancel);
  list.hidden = false;
  waiting++;
  queue = queue.then(async () => {
    try {
      const words = await (isRules(file) ? sendRules(file, stopping.signal) : sendLog(file, scenario, bar, stopping.signal));
      words ? row.replaceChildren(name, ...words) : row.remove();
    } catch (failure) {
      const textContent = `Not uploaded. ${failure.message.replace(`${file.name}: `, "")}`;
      row.replaceChildren(name, element("span", { textContent, className: "tg-toned tg-bad", role: "alert" }));
    }
    list.hidden = !list.children.length;
    waiting--;
    refreshAll();
  });
}

if (form) {
  const addAll = (files) => [...files].sort((one, other) => isRules(other) - isRules(one)).forEach(add);
  const choose = (event) => {
    if (!event.target.files) return;
    event.stopPropagation(); // the admin's own handler expects its own widget
    addAll(event.target.files);
    event.target.value = "";
  };
  form.addEventListener("change", choose, { capture: true });
  for (const name of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("tg-over", name === "dragover");
      if (name === "drop") addAll(event.dataTransfer.files);
    });
  }
  addEventListener("beforeunload", (event) => waiting && event.preventDefault());
}
