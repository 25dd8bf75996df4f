export const UNREACHABLE = "Tidegate did not answer. Check the connection, and that you are still logged in.";

export async function post(url, body) {
  const answer = await fetch(url, { method: "POST", body });
  return answer.json();
}

// Runs `work` after a pause in the calls, never twice at once, and again if it was called meanwhile.
// `work` is given a function that tells whether its answer is already out of date.
export function whenSettled(pause, work) {
  let timer;
  let running = false;
  let wanted = false;
  async function run() {
    timer = null;
    if (running) return;
    running = true;
    wanted = false;
    await work(() => wanted);
    running = false;
    if (wanted && !timer) run();
  }
  return (wait = pause) => {
    wanted = true;
    clearTimeout(timer);
    timer = setTimeout(run, wait);
  };
}
