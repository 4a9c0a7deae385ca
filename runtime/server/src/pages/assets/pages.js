// Keeps a page up to date. Every page works without it.
//
// The server renders everything: this fetches the same page again, and swaps the parts that are
// marked `data-live`. It never swaps what a person is deciding on.

const main = document.querySelector("main");
const LIVE = "[data-live]";
/** Each live part as the server last sent it. */
const sent = new Map([...main.querySelectorAll(LIVE)].map((part) => [part.id, part.innerHTML]));
let isLeaving = false;

/** Null where the login has ended. */
async function load(url) {
  const reply = await fetch(url, { redirect: "manual", signal: AbortSignal.timeout(15000) });
  if (reply.type === "opaqueredirect") return null;
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

function showLocalTimes() {
  for (const time of main.querySelectorAll("time")) {
    const style = { dateStyle: "medium", timeStyle: "medium" };
    const local = new Date(time.dateTime).toLocaleString(undefined, style);
    time["clock" in time.dataset ? "textContent" : "title"] = local;
  }
}

function swap(part, fresh) {
  if (sent.get(part.id) === fresh.innerHTML || part.querySelector("details[open]")) return;
  sent.set(part.id, fresh.innerHTML);
  const link = part.contains(document.activeElement) && document.activeElement.href;
  part.replaceChildren(...fresh.childNodes);
  [...part.querySelectorAll("a")].find((each) => each.href === link)?.focus({ preventScroll: true });
}

async function refresh() {
  const page = await load(location.href);
  if (isLeaving) return;
  const fresh = page?.querySelector("main");
  if (!fresh) return location.reload();
  if (fresh.dataset.shown !== main.dataset.shown) {
    // Another intent, or new reasons to ask. It must not slip under a finger that is on its way.
    if (!main.querySelector("#approve")) return location.reload();
    const again = Object.assign(document.createElement("a"), { href: location.pathname });
    Object.assign(again, { className: "button", textContent: "It has changed. Look at it again" });
    main.querySelector("#turn").replaceChildren(again);
    delete main.dataset.follow;
    return;
  }
  for (const part of main.querySelectorAll(LIVE)) swap(part, page.getElementById(part.id));
  document.title = page.title;
  main.dataset.follow = fresh.dataset.follow ?? "";
  showLocalTimes();
}

function pause(milliseconds) {
  return new Promise((resolve) => {
    const wake = () => {
      document.removeEventListener("visibilitychange", wake);
      resolve();
    };
    document.addEventListener("visibilitychange", wake);
    setTimeout(wake, milliseconds);
  });
}

async function follow() {
  while (main.dataset.follow) {
    // A tab in the background still keeps the count in its title.
    await pause(document.hidden ? 30000 : Number(main.dataset.follow));
    const answered = await refresh().then(() => true, () => false);
    main.querySelector("#offline").hidden = answered || isLeaving;
  }
}

/** One request searches only so far back. This goes on until the page is full. */
async function searchOn() {
  const rows = main.querySelector(".rows");
  for (let link; (link = main.querySelector("[data-search-on]")) && rows.children.length < 50; ) {
    const label = link.textContent;
    link.textContent = "Searching further back…";
    const page = await load(link.href).catch(() => null);
    link.textContent = label;
    if (!page) return;
    rows.before(...page.querySelectorAll("main > .notice.bad"));
    rows.append(...page.querySelector(".rows").children);
    main.querySelector("#end").replaceWith(page.querySelector("#end"));
    if (rows.children.length > 0) main.querySelector("#end .empty")?.remove();
    showLocalTimes();
  }
}

addEventListener("submit", (event) => {
  isLeaving = true;
  event.submitter?.classList.add("busy");
});
// Going back can bring a page out of the browser's memory as it was left.
addEventListener("pageshow", (event) => event.persisted && location.reload());

showLocalTimes();
follow();
searchOn();
