// Every form that posts, on every page. It is sent once, and only if it will be let in, so that what was
// typed stays on the page. A form or a button with `data-confirm` asks that question first.
"use strict";

{
  const SECOND_CLICK = 5000; // ms; a post that ends in a download leaves the page where it is
  const PATIENCE = 30000;
  const sentAt = new WeakMap();
  let cleared = null; // the form that has just passed the check
  const isLogin = (url) => new URL(url).pathname.startsWith("/admin/log");

  // Each login changes the token, in all tabs.
  const renewTokens = () => {
    const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
    if (token) document.getElementsByName("csrfmiddlewaretoken").forEach((input) => (input.value = token));
  };

  const obstacle = async () => {
    const asking = { method: "HEAD", headers: { "Tidegate-Saving": "1" }, signal: AbortSignal.timeout(PATIENCE) };
    const answer = await fetch(location.href, asking).catch(() => null);
    if (!answer || answer.status > 500) return "Tidegate did not answer. Try again in a moment.";
    if (isLogin(answer.url)) {
      return 'You are no longer logged in. <a href="/admin/login/" target="_blank">Log in in a new tab</a>, then try again here.';
    }
    if (answer.status === 403) return "The role of the user who is now logged in does not allow it.";
    return answer.status === 404 ? "What this page shows has been deleted." : "";
  };

  const say = (html) => {
    document.getElementById("not-sent")?.remove();
    const note = `<p id="not-sent" role="alert"><b>Not saved.</b> ${html} What you typed is still on this page.</p>`;
    if (html) document.body.insertAdjacentHTML("beforeend", note);
  };

  // The browser's own submit, again, with its button, files and other listeners.
  const send = (form, button) => {
    // A part of the page may have been refreshed meanwhile, and only what is on the page can be sent.
    if (!form.isConnected) document.body.appendChild(form).style.display = "none";
    if (button && button.form !== form) {
      button.removeAttribute("form");
      form.appendChild(button).style.display = "none";
    }
    cleared = form;
    form.requestSubmit(button);
    cleared = null;
  };

  const checkAndSend = async (form, button) => {
    document.body.ariaBusy = "true";
    const reason = await obstacle();
    document.body.ariaBusy = null;
    say(reason);
    const question = button?.dataset.confirm || form.dataset.confirm;
    if (!reason && (!question || confirm(question))) send(form, button);
  };

  addEventListener(
    "submit",
    (event) => {
      const form = event.target;
      if (form.getAttribute("method")?.toLowerCase() !== "post") return;
      const isAgain = document.body.ariaBusy || performance.now() - sentAt.get(form) < SECOND_CLICK;
      // An input may be named "action", which hides the form's property.
      const needsNoCheck = form === cleared || isLogin(new URL(form.getAttribute("action") ?? "", location));
      if (needsNoCheck && !isAgain) return renewTokens();
      event.preventDefault();
      event.stopPropagation();
      if (!isAgain) checkAndSend(form, event.submitter);
    },
    true,
  );
  addEventListener("submit", (event) => event.defaultPrevented || sentAt.set(event.target, performance.now()));
  addEventListener("pageshow", () => [...document.forms].forEach((form) => sentAt.delete(form)));
  addEventListener("input", renewTokens, true); // for checks and previews, which post as you type
}
