// "Follow live": the server says when there is news, and the list is then loaded again in place.
const LOOK_EVERY = 1000;
const POLL_EVERY = 5000; // while the server has no stream to spare

const button = document.getElementById("follow");
const status = document.getElementById("follow-status");
let source = null;
let hasNews = false;
let refusedAt = 0;

const isFollowing = () => button.getAttribute("aria-pressed") === "true";

function connect() {
  source?.close();
  source = null;
  refusedAt = 0;
  status.textContent = "";
  // A hidden tab gives its stream back: the server has few, and so has the browser.
  if (!isFollowing() || document.hidden) return;
  source = new EventSource(button.dataset.stream);
  for (const name of ["ongoing", "news"]) source.addEventListener(name, () => (hasNews = true));
  source.onerror = ({ target }) => {
    if (target.readyState === EventSource.CLOSED) refusedAt = Date.now();
    else hasNews = true; // loading the list shows whether the server is gone
  };
}

async function reloadList() {
  const answer = await fetch(location.href, { redirect: "error" });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const [shown, fresh] = [document, page].map((each) => each.getElementById("result_list"));
  if (!answer.ok) throw new Error(answer.statusText);
  if (Boolean(shown) !== Boolean(fresh)) return location.reload();
  if (!shown || isSelecting()) return;
  shown.replaceWith(fresh);
  // The admin's handlers went with the old boxes. It never removes any, so bind them only when needed.
  const parent = document.getElementById("changelist");
  const bind = () => window.Actions?.(fresh.querySelectorAll("input.action-select"), { parent });
  fresh.addEventListener("click", bind, { capture: true, once: true });
}

const isSelecting = () => document.querySelector("input.action-select:checked") !== null;

async function keepUp() {
  if (refusedAt && Date.now() - refusedAt > POLL_EVERY) {
    hasNews = true;
    connect();
  }
  if (source && hasNews && isSelecting()) {
    status.textContent = "Paused while rows are selected.";
  } else if (source && hasNews) {
    try {
      hasNews = false;
      await reloadList();
      status.textContent = "";
    } catch {
      hasNews = true;
      status.textContent = "Not up to date: Tidegate does not answer, or you were logged out.";
    }
  }
  setTimeout(keepUp, LOOK_EVERY);
}

function follow(wanted) {
  button.setAttribute("aria-pressed", wanted);
  sessionStorage.setItem("follow-events", wanted);
  connect();
}

button.addEventListener("click", () => follow(!isFollowing()));
document.addEventListener("visibilitychange", connect);
follow(sessionStorage.getItem("follow-events") === "true");
keepUp();
