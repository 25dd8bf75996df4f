// Every form that posts, on every page. It is sent once, and only if it will be let in, so that what was
// typed stays on the page. A form or a button with `data-confirm` asks that question first.
"use strict";

{
  const SECOND_CLICK = 5000; // ms; a post that ends in a download leaves the page where it is
  const sentAt = new WeakMap();
  const isLogin = (url) => new URL(url).pathname.startsWith("/admin/log");

  // Each login changes the token, in all tabs.
  const renewTokens = () => {
    const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
    if (token) document.getElementsByName("csrfmiddlewaretoken").forEach((input) => (input.value = token));
  };

  // Synchronous, so that the browser's own submit goes on, with its button, files and other listeners.
  const obstacle = () => {
    const asking = new XMLHttpRequest();
    asking.open("HEAD", location.href, false);
    asking.setRequestHeader("Tidegate-Saving", "1");
    try {
      asking.send();
    } catch {
      // Its status is then 0.
    }
    if (!asking.status || asking.status > 500) return "Tidegate did not answer. Try again in a moment.";
    if (isLogin(asking.responseURL)) {
      return 'You are no longer logged in. <a href="/admin/login/" target="_blank">Log in in a new tab</a>, then try again here.';
    }
    if (asking.status === 403) return "The role of the user who is now logged in does not allow it.";
    return asking.status === 404 ? "What this page shows has been deleted." : "";
  };

  const say = (html) => {
    document.getElementById("not-sent")?.remove();
    const note = `<p id="not-sent" role="alert"><b>Not saved.</b> ${html} What you typed is still on this page.</p>`;
    if (html) document.body.insertAdjacentHTML("beforeend", note);
  };

  const maySend = (form, button) => {
    if (performance.now() - sentAt.get(form) < SECOND_CLICK) return false;
    // An input may be named "action", which hides the form's property.
    const isChecked = !isLogin(new URL(form.getAttribute("action") ?? "", location));
    const reason = isChecked ? obstacle() : "";
    say(reason);
    renewTokens();
    const question = button?.dataset.confirm || form.dataset.confirm;
    return !reason && (!question || confirm(question));
  };

  addEventListener(
    "submit",
    (event) => {
      if (event.target.getAttribute("method")?.toLowerCase() !== "post" || maySend(event.target, event.submitter)) return;
      event.preventDefault();
      event.stopPropagation();
    },
    true,
  );
  addEventListener("submit", (event) => event.defaultPrevented || sentAt.set(event.target, performance.now()));
  addEventListener("pageshow", () => [...document.forms].forEach((form) => sentAt.delete(form)));
  addEventListener("input", renewTokens, true); // for checks and previews, which post as you type
}
