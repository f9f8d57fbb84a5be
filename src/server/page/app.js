// Talks to the server, and draws what the address asks for. A report has its run and no server.

const { only, report } = JSON.parse(document.getElementById("data").textContent);
const token = new URLSearchParams(location.search).get("token");
// The router may be mounted under any prefix.
const API = `${location.origin}${location.pathname.replace(/\/$/, "")}/api`;
const withToken = (path, query = {}) =>
  `${API}${path}?${new URLSearchParams({ ...query, ...(token && { token }) })}`;
const POLL_MILLISECONDS = 1000;

let leave = () => {};

async function call(method, path, body) {
  const headers = {
    "Content-Type": "application/json",
    ...(token && { Authorization: `Bearer ${token}` }),
  };
  const response = await fetch(API + path, { method, headers, body: body && JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

const complain = (error) =>
  ui.set({ notice: error instanceof TypeError ? "The server cannot be reached." : error.message });

function follow(id) {
  const events = new EventSource(withToken(`/runs/${id}/events`, { details: true }));
  for (const name of ["status", "progress", "end"]) {
    events.addEventListener(name, ({ data }) => {
      if (name === "end") events.close();
      ui.set({ run: JSON.parse(data), isOffline: false });
    });
  }
  // A stream does not say why it was refused.
  events.onerror = () => {
    if (events.readyState === EventSource.CLOSED) call("GET", `/runs/${id}`).catch(complain);
    ui.set({ isOffline: true });
  };
  leave = () => events.close();
}

function watchHome() {
  let [timer, definitions, hasLeft] = [null, null, false];
  const poll = async () => {
    try {
      definitions ??= await call("GET", "/definitions");
      const [runs, schedules] = await Promise.all([
        call("GET", "/runs"),
        call("GET", "/schedules"),
      ]);
      if (!hasLeft) ui.set({ home: { definitions, runs, schedules }, isOffline: false });
    } catch (error) {
      if (error instanceof TypeError) ui.set({ isOffline: true });
      else complain(error);
    }
    if (!hasLeft) timer = setTimeout(poll, POLL_MILLISECONDS);
  };
  poll();
  leave = () => {
    hasLeft = true;
    clearTimeout(timer);
  };
}

function navigate() {
  leave();
  const id = only ?? location.hash.match(/^#\/runs\/(\d+)$/)?.[1];
  ui.set({ run: report, home: null, path: [], step: null, tab: null, view: null, notice: null });
  if (report) return;
  if (id) follow(id);
  else watchHome();
}

function control(name) {
  const { id, status, withheld } = ui.run;
  const send = async (body) => {
    await call("POST", `/runs/${id}/${name}`, body);
    ui.set({ notice: null, tab: name === "savepoint" ? "Checkpoints" : ui.tab });
    if (hasEnded(status)) navigate();
  };
  if (name !== "resume" || !hasEnded(status) || !withheld.length) return send().catch(complain);
  const params = withheld.map((it) => ({ name: it, required: true, secret: true }));
  showForm({
    title: "Secrets are not stored, so give them again",
    verb: "Resume",
    params,
    options: [],
    send,
  });
}

function ask(what, { definition, name, params }) {
  const start = async (order) =>
    (location.hash = `#/runs/${(await call("POST", "/runs", { definition, ...order })).id}`);
  const schedule = (rule) => call("POST", "/schedules", { definition, ...rule });
  showForm(
    what === "run"
      ? { title: `Run ${name}`, verb: "Run", params, options: [CHECKPOINTS], send: start }
      : {
          title: `Schedule ${name}`,
          verb: "Schedule",
          params,
          options: [...TIMES, CHECKPOINTS],
          send: schedule,
        },
  );
}

// Storage may be closed to a file, and then the choice lasts only as long as the page.
function useTheme(theme) {
  try {
    if (theme) localStorage.setItem("samovar-theme", theme);
    theme ??= localStorage.getItem("samovar-theme");
  } catch {}
  if (theme) document.documentElement.style.colorScheme = theme;
}

function switchTheme() {
  const chosen = document.documentElement.style.colorScheme;
  const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  useTheme(isDark ? "light" : "dark");
}

function page() {
  const { run, home, notice } = ui;
  const isServer = !report && !only;
  const unschedule = (id) => call("DELETE", `/schedules/${id}`).catch(complain);
  const place = !isServer
    ? [report ? "Report" : "Monitor"]
    : [h("a", { href: "#/" }, "Runs"), run && `Run ${run.id}`];
  return h(
    "div",
    { id: "app" },
    h(
      "nav",
      {},
      h(
        isServer ? "a" : "span",
        { class: "brand", href: isServer && "#/" },
        icon("samovar"),
        "samovar",
      ),
      h(
        "span",
        { class: "place" },
        place.filter(Boolean).map((it) => [h("span", { class: "slash" }, "/"), it]),
      ),
      h("span", { class: "offline" }, ui.isOffline && "Not connected"),
      h(
        "button",
        {
          class: "plain",
          id: "theme",
          title: "Light or dark",
          "aria-label": "Light or dark",
          onclick: switchTheme,
        },
        icon("theme"),
      ),
    ),
    h(
      "main",
      { "data-key": run ? `run ${run.id}` : "home" },
      run
        ? runView(
            run,
            !report && { control, report: isServer && withToken(`/runs/${run.id}/report`) },
          )
        : home && homeView(home, { ask, unschedule }),
    ),
    notice &&
      h(
        "button",
        { class: "notice", role: "alert", onclick: () => ui.set({ notice: null }) },
        icon("warning"),
        notice,
      ),
  );
}

ui.redraw = () => {
  document.title = ui.run ? `${ui.run.name}: ${ui.run.status} · samovar` : "samovar";
  patch(document.getElementById("app"), page());
};
useTheme();
addEventListener("hashchange", navigate);
addEventListener("resize", ui.redraw);
navigate();
