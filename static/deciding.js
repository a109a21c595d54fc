// A request for access may be decided in another tab, or be withdrawn. This one then shows that.

import { EVERY_MS, fetchOwn, home, parse } from "./page.js";

const address = location.pathname + location.search;
let isDecided = false;
addEventListener("submit", () => (isDecided = true));

while (!isDecided) {
  await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  if (document.hidden) continue;
  const response = await fetchOwn(address).catch(() => null);
  const isOpen = !response || response.status >= 500 || response.status === 429;
  if (isOpen || parse(await response.text()).querySelector(".decision") || isDecided) continue;
  location.replace(home + address);
  break;
}
