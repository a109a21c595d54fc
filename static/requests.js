// The chat page's requests.

import { fetchOwn, home } from "./page.js";

const problem = document.getElementById("problem");
// The answer whose failure is shown.
let failure = {};

// Under a sign-in that has ended, a page leads to the next one, and says if a form was not taken.
function signInAgain(unsaved) {
  const query = new URLSearchParams(location.search);
  if (unsaved) query.set("unsaved", 1);
  history.replaceState(null, "", `${home}/?${query}`);
  location.reload();
}

// Never throws. A refusal has the server's `error` and `message`, and a lost request has neither.
export async function ask(address, form) {
  const [path] = address.split("?");
  try {
    const response = await fetchOwn(address, form);
    if (response.ok) return { path, ok: true, text: await response.text() };
    // Read before the page is left, which would cut it off. A proxy's is not JSON.
    const refusal = await response.json().catch(() => ({}));
    if (response.status === 401) signInAgain(Boolean(form));
    return { path, ok: false, ...refusal };
  } catch {
    return { path, ok: false };
  }
}

// Sends a form that changes what the panel shows, and says whether it was taken.
export async function change(path, form) {
  const answer = await ask(path, form);
  report(answer, "The server did not confirm that. Try again.");
  if (answer.ok) document.dispatchEvent(new Event("changed"));
  return answer.ok;
}

// Shows a failure until the same kind of request succeeds, another fails, or it is dismissed.
export function report(answer, unanswered) {
  if (answer.ok) return dismiss(({ path }) => path === answer.path);
  failure = answer;
  problem.textContent = answer.message ?? unanswered;
  problem.hidden = false;
}

export function dismiss(isOver = () => true) {
  if (isOver(failure)) problem.hidden = true;
}

// The server answers again. A post that it did not confirm has still to be sent again.
export function dismissOutage() {
  dismiss(({ path, error }) => path !== "/owner/post" && (!error || error === "unavailable"));
}

addEventListener("submit", () => document.getElementById("unsaved")?.remove());
