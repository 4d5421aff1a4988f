// Keeps a live page current, and loads the parts of a diff as they come into view.
const load = async (address, headers = {}) => {
  const signal = AbortSignal.timeout(30000);
  const response = await fetch(address, { headers: { "Loopeng-Script": "1", ...headers }, signal });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { status: response.status, page };
};

// Changes only what differs, so that the focus, a selection and typed text all stay.
function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (fresh.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const ids = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const isSame = (node) => node?.nodeName === child.nodeName && node.id === child.id;
    const same = child.id ? [...old.children].find(isSame) : isSame(next) && next;
    if (!same) {
      old.insertBefore(child, next);
      continue;
    }
    while (next && next !== same) next = removed(next);
    update(same, child);
    next = same.nextSibling;
  }
  while (next) next = removed(next);
}

function removed(node) {
  const following = node.nextSibling;
  node.remove();
  return following;
}

function warn(which) {
  for (const notice of document.querySelectorAll(".stale")) notice.hidden = notice.id !== which;
}

async function refresh() {
  const main = document.querySelector("main");
  if (!main.dataset.live) return;
  try {
    if (document.hidden) return;
    const shown = document.querySelector("[data-version]")?.dataset.version;
    const { status, page } = await load(location.href, shown && { "Loopeng-Shown": shown });
    if (status !== 200) return warn({ 401: "signed-out", 404: "gone" }[status] ?? "no-answer");
    update(main, page.querySelector("main"));
    watchForMore();
    warn(null);
  } catch {
    warn("no-answer");
  } finally {
    setTimeout(refresh, main.dataset.live * 1000);
  }
}

const inView = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && loadMore(entry.target)),
  { rootMargin: "800px" },
);

async function loadMore(link) {
  inView.unobserve(link);
  link.className = "loading";
  const { status, page } = await load(link.href).catch(() => ({}));
  if (status === 200) link.replaceWith(...page.querySelector(".diff").children);
  else link.textContent = "These lines could not be loaded. Open them to see why.";
  watchForMore();
}

function watchForMore() {
  for (const link of document.querySelectorAll("details[open] a.more")) inView.observe(link);
}

// A double click sends a form once.
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < 1000) event.preventDefault();
  sentAt = event.timeStamp;
});
document.addEventListener("toggle", watchForMore, true);
document.addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#file-']")?.hash;
  if (target) document.querySelector(target).open = true;
  const kind = event.target.dataset.select;
  if (!kind) return;
  for (const box of document.querySelectorAll("[data-kind]")) box.checked = box.dataset.kind === kind;
});
watchForMore();
setTimeout(refresh, 1000);
