// The next items are fetched ahead, and an answer is saved behind, so that a key never waits for the server.
const AHEAD = 3;
const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const main = $("#item"), note = $("#note");

let state = { queues: { review: [], sample: [] }, given: { review: 0, sample: 0 }, lost: 0 };
let queue = "review", current, onScreen, cited = -1, isChanging = false;
let requests = Promise.resolve();
const unsaved = new Set(), fetched = new Map(), drafts = new Map();

const waiting = (name = queue) => state.queues[name].filter((item) => !unsaved.has(item));
const address = (item) => `items/${queue}/${item}`;

async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("the server is not answering; start `reeval-pipeline review` again, and open its new address");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// One at a time, so that an undo takes back the answer before it.
function inTurn(path, body) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const done = requests.then(async () => (state = await (await request(path, options)).json()));
  requests = done.catch(() => {});
  return done;
}

function report(problem) {
  $("#problem").hidden = !problem;
  $("#problem").textContent = problem ? `△ ${problem}` : "";
}

function load(path) {
  if (!fetched.has(path)) fetched.set(path, request(path).then((response) => response.text()));
  return fetched.get(path);
}

function drawFrame() {
  for (const tab of $$("[data-queue]")) {
    tab.setAttribute("aria-current", tab.dataset.queue === queue);
    tab.querySelector("b").textContent = waiting(tab.dataset.queue).length.toLocaleString();
  }
  for (const each of $$("[data-for]")) each.hidden = each.dataset.for !== queue;
  for (const each of $$("footer button, #note")) each.disabled = current === undefined;
  $("[data-key=u]").disabled = !(state.last || unsaved.size);
  $("[data-key=c]").disabled = !$(".step.cited");
  Object.assign($("progress"), { max: state.given[queue] + state.queues[queue].length || 1, value: state.given[queue] });
  $("#last").innerHTML = state.last ?? "";
  $("#lost").hidden = !state.lost;
  $("#lost span").textContent = `△ The labels file was saved without ${state.lost} of the answers given here.`;
}

async function show(item) {
  const items = waiting();
  current = items.includes(item) ? item : items[0];
  main.hidden = current === undefined;
  $("#empty").hidden = !main.hidden;
  history.replaceState(null, "", `#${queue}`);
  const path = address(current);
  if (main.hidden) {
    onScreen = undefined;
    main.replaceChildren();
  }
  drawFrame();
  if (main.hidden || path === onScreen) return;
  onScreen = undefined;
  main.ariaBusy = true;
  note.value = drafts.get(current) ?? "";
  try {
    const html = await load(path);
    if (path !== address(current)) return;
    main.innerHTML = html;
  } catch (error) {
    fetched.delete(path);
    main.replaceChildren();
    return report($("#problem").textContent.slice(2) || error.message);
  }
  [onScreen, cited, main.ariaBusy, main.scrollTop] = [path, -1, false, 0];
  $(".record").focus({ preventScroll: true });
  drawFrame();
  // On a narrow screen the question scrolls with the trace, and must be seen first.
  if (matchMedia("(min-width: 801px)").matches) nextCited();
  const at = items.indexOf(current), ahead = [...items.slice(at + 1, at + 1 + AHEAD), items[0]].map(address);
  for (const old of fetched.keys()) if (!ahead.includes(old)) fetched.delete(old);
  for (const next of ahead) if (next !== path) load(next).catch(() => fetched.delete(next));
}

function reshow(item) {
  fetched.clear();
  onScreen = undefined;
  return show(item);
}

function neighbour(offset) {
  const items = waiting();
  return items.at((items.indexOf(current) + offset) % items.length);
}

async function answer(expected) {
  // An item that has not appeared yet has not been judged by anyone.
  if (isChanging || onScreen !== address(current)) return;
  const given = { queue, item: current, expected, note: note.value, known: $("aside").dataset.known };
  const next = neighbour(1);
  unsaved.add(given.item);
  report();
  show(next);
  try {
    await inTurn("answer", given);
    unsaved.delete(given.item);
    drafts.delete(given.item);
    show(current);
  } catch (error) {
    report(`Not saved: ${error.message}`);
    await inTurn("state").catch(() => {});
    unsaved.delete(given.item);
    queue = given.queue;
    reshow(given.item);
  }
}

async function change(action) {
  // No answer is taken until it is known which item comes next.
  isChanging = true;
  try {
    const { undone } = await inTurn(action, {});
    if (undone) drafts.set(undone.item, undone.note);
    [queue, current] = undone ? [undone.queue, undone.item] : [queue, current];
    report();
  } catch (error) {
    report(error.message);
    await inTurn("state").catch(() => {});
  }
  isChanging = false;
  reshow(current);
}

function goTo(step) {
  $(".step.current")?.classList.remove("current");
  step?.classList.add("current");
  step?.scrollIntoView({ block: "nearest" });
}

function nextCited() {
  const steps = $$(".step.cited");
  if (steps.length) goTo(steps[(cited = (cited + 1) % steps.length)]);
}

function switchTo(name) {
  queue = name;
  reshow();
}

const actions = {
  1: () => switchTo("review"),
  2: () => switchTo("sample"),
  p: () => answer("pass"),
  f: () => answer("fail"),
  x: () => answer("needs-review"),
  u: () => change("undo"),
  r: () => change("restore"),
  s: () => show(neighbour(1)),
  b: () => show(neighbour(-1)),
  c: nextCited,
  d: () => $("#diff")?.scrollIntoView(),
  e: () => {
    const folds = $$(".record details"), open = folds.some((fold) => !fold.open);
    for (const fold of folds) fold.open = open;
  },
};

for (const button of $$("[data-key]")) {
  button.setAttribute("aria-keyshortcuts", button.dataset.key);
  button.addEventListener("click", actions[button.dataset.key]);
}
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.target === note) {
    if (event.isComposing || !(key === "escape" || (key === "enter" && !event.shiftKey))) return;
    $(".record")?.focus({ preventScroll: true });
  } else {
    // A key that is held down must not label a whole queue.
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const button = $$("[data-key]").find((each) => each.dataset.key === key && !each.closest("[hidden]"));
    if (!button && key !== "n") return;
    if (button) button.click();
    else note.focus();
  }
  event.preventDefault();
});
note.addEventListener("input", () => drafts.set(current, note.value));
main.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#step-']");
  if (!link) return;
  event.preventDefault();
  goTo($(link.hash));
});
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

// The file is edited in another window, so coming back is the time to look at it again.
const refresh = () => inTurn("state").then(() => report(), (error) => report(error.message));
addEventListener("focus", () => refresh().then(() => show(current)));
refresh().then(() => {
  const named = location.hash.slice(1);
  switchTo(named === "sample" || (named !== "review" && !waiting("review").length && waiting("sample").length) ? "sample" : "review");
});
