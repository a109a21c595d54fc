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

  const keepNewSignIn = () => {
    const earlier = stored();
    localStorage.setItem("home", home);
    localStorage.removeItem("waiting");
    leaveFor(home + next);
    // A browser has one sign-in, so that Sign out leaves none behind.
    if (earlier) fetch(`${earlier}/logout`, { method: "POST", redirect: "manual", keepalive: true });
  };

  const passThroughIfSignedIn = () => {
    if (stored() === `/in/${ended}`) localStorage.removeItem("home");
    if (stored()) leaveFor(stored() + next);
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

  // A message's fragment is for browsers without a script. Here it would undo the page's scrolling.
  if (address) history.replaceState(null, "", address + location.hash.replace(/^#m\d+$/, ""));
  if (step === "signed-in") keepNewSignIn();
  else if (step === "sign-in") passThroughIfSignedIn();
  else if (step === "setup") addEventListener("submit", leadSetupToWaitingRequest);
  else if (home) {
    followOtherTabs();
    addEventListener("storage", followOtherTabs);
  }
}
