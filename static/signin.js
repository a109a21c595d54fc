// Takes the browser between a page's public address and the secret home of its sign-in.
//
// The home is kept in localStorage, which browsers separate by port as they do not cookies. The
// address bar always shows the public address, so that a copied link or a bookmark holds no secret.

{
  // A request for access that waits for the first account is forgotten after this long.
  const WAITING_MS = 30 * 60 * 1000;

  const { home, address, step, next, ended, beforeSetup } = document.documentElement.dataset;
  const stored = () => localStorage.getItem("home");

  // Leaving stops the page's own scripts too, which would otherwise start on it.
  const leaveFor = (path) => {
    window.stop();
    location.replace(path + location.hash);
  };

  const signOut = (of) =>
    fetch(`${of}/logout`, { method: "POST", redirect: "manual", keepalive: true }).catch(() => {});

  const keepNewSignIn = () => {
    const earlier = stored();
    localStorage.setItem("home", home);
    localStorage.removeItem("waiting");
    leaveFor(home + next);
    // A browser has one sign-in, so that Sign out leaves none behind.
    if (earlier) signOut(earlier);
  };

  const followSignIn = () => {
    if (stored()) leaveFor(stored() + (next ?? "/"));
  };

  const passThroughIfSignedIn = () => {
    if (stored() === `/in/${ended}`) localStorage.removeItem("home");
    followSignIn();
    if (beforeSetup !== undefined && next.includes("?")) {
      localStorage.setItem("waiting", JSON.stringify({ next, until: Date.now() + WAITING_MS }));
    }
  };

  const leadSetupToWaitingRequest = (event) => {
    const waiting = JSON.parse(localStorage.getItem("waiting"));
    if (waiting?.until > Date.now()) event.target.elements.next.value = waiting.next;
  };

  // After a sign-in or a sign-out in another tab, a reload leads to whatever holds now.
  const followOtherTabs = () => {
    if (stored() !== home) location.reload();
  };

  // Once the storage is cleared, nothing leads to this sign-in, and so nothing could end it later.
  const endIfForgotten = () => {
    if (stored() !== home) signOut(home);
  };

  // The form would act, but its answer would lead to the sign-in page.
  const holdBackIfForgotten = (event) => {
    const { method, action } = event.target;
    if (stored() === home || method !== "post" || action.endsWith("/logout")) return;
    event.preventDefault();
    event.stopPropagation();
    const here = `${location.pathname}${location.search}${location.search ? "&" : "?"}unsaved=1`;
    location.replace(`/login?${new URLSearchParams({ next: here })}`);
  };

  // A message's fragment is for browsers without a script. Here it would undo the page's scrolling.
  if (address) history.replaceState(null, "", address + location.hash.replace(/^#m\d+$/, ""));
  if (step === "signed-in") {
    keepNewSignIn();
  } else if (step) {
    if (step === "sign-in") passThroughIfSignedIn();
    if (step === "setup") addEventListener("submit", leadSetupToWaitingRequest);
    addEventListener("storage", ({ key }) => key === "home" && followSignIn());
  } else if (home) {
    addEventListener("pagehide", endIfForgotten);
    addEventListener("submit", holdBackIfForgotten, { capture: true });
    addEventListener("storage", followOtherTabs);
    followOtherTabs();
  }
}
