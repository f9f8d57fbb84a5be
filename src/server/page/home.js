// The definitions, runs and schedules of a server, and the form that starts or schedules a run.

function homeView({ definitions, runs, schedules }, actions) {
  const count = (...statuses) => runs.filter((run) => statuses.includes(run.status)).length;
  const card = (title, items, empty, content) =>
    h(
      "section",
      { class: `card ${title.toLowerCase()}` },
      h("header", {}, h("h2", {}, title, h("small", {}, exact(items.length)))),
      h("div", { class: "panel" }, items.length ? content() : nothing(empty)),
    );
  const tiles = [
    ["Running", exact(count("preparing", "running", "paused")), `${exact(count("paused"))} paused`],
    ["Waiting", exact(count("queued", "suspended")), `${exact(count("suspended"))} suspended`],
    ["Finished", exact(count("finished")), "in the history"],
    ["Failed", exact(count("failed")), "in the history", count("failed") ? "bad" : ""],
  ];
  return [
    h("div", { class: "tiles" }, tiles.map(tile)),
    h(
      "div",
      { class: "home" },
      card("Runs", runs, "Nothing has run yet.", () =>
        table(["#Id", "Name", "Status", "Started", "#Time", ""], runs.map(runRow)),
      ),
      h(
        "div",
        {},
        card("Definitions", definitions, "The folder has no YAML, Kettle or Hop file.", () =>
          definitions.map((it) => definitionItem(it, actions)),
        ),
        card("Schedules", schedules, "Nothing is scheduled.", () =>
          schedules.map((it) => scheduleItem(it, actions)),
        ),
      ),
    ),
  ];
}

function runRow(run) {
  const href = `#/runs/${run.id}`;
  return [
    { class: "pressable", onclick: () => (location.hash = href) },
    String(run.id),
    h("a", { href, class: "link" }, icon(run.kind), h("b", {}, run.name)),
    badge(run.status),
    run.started_at && moment(run.started_at),
    run.started_at && duration(run.seconds),
    h(
      "span",
      { class: "aside", title: run.error },
      cut(run.error ?? (run.schedule ? `schedule ${run.schedule}` : ""), 40),
    ),
  ];
}

function definitionItem(it, { ask }) {
  return h(
    "div",
    { class: "item", "data-key": it.definition },
    icon(it.kind ?? "warning"),
    h(
      "div",
      {},
      h("b", {}, it.name ?? it.definition),
      h("small", { title: it.error }, it.error ?? it.definition),
    ),
    !it.error && [
      h(
        "button",
        {
          class: "plain",
          title: "Schedule",
          "aria-label": "Schedule",
          onclick: () => ask("schedule", it),
        },
        icon("clock"),
      ),
      h("button", { class: "run", onclick: () => ask("run", it) }, icon("start"), "Run"),
    ],
  );
}

function scheduleItem(it, { unschedule }) {
  const next = it.next_at ? `next ${moment(it.next_at)}` : "never again";
  return h(
    "div",
    { class: "item" },
    icon("clock"),
    h(
      "div",
      {},
      h("b", {}, it.definition),
      h("small", { title: it.description }, h("code", {}, it.cron), ` ${next}`),
      it.skipped && h("small", {}, `Skipped: ${it.skipped}`),
    ),
    h(
      "button",
      { class: "plain", title: "Remove", "aria-label": "Remove", onclick: () => unschedule(it.id) },
      icon("cancel"),
    ),
  );
}

// Shows a form until `send` has taken what was filled in. A field that is left empty is left out.
function showForm({ title, verb, params, options, send }) {
  const field = (group) => (it) =>
    h(
      "label",
      {},
      h("span", {}, it.label ?? it.name, it.required && h("small", {}, "required")),
      h("input", {
        name: `${group}.${it.name}`,
        placeholder: it.default,
        value: it.value,
        required: it.required,
        type: it.secret ? "password" : "text",
        autocomplete: "off",
        spellcheck: "false",
      }),
      it.description && h("small", {}, it.description),
    );
  const refusal = h("p", { class: "refusal", role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    const filled = [...new FormData(event.target)].filter(([, value]) => value !== "");
    const group = (prefix) =>
      Object.fromEntries(
        filled
          .filter(([name]) => name.startsWith(prefix))
          .map(([name, value]) => [name.slice(prefix.length), value]),
      );
    try {
      await send({ ...group("option."), params: group("param.") });
      dialog.close();
    } catch (error) {
      refusal.textContent = error.message;
    }
  };
  const dialog = h(
    "dialog",
    { class: "card", onclose: () => dialog.remove() },
    h(
      "form",
      { onsubmit },
      h("h2", {}, title),
      params.map(field("param")),
      options.map(field("option")),
      refusal,
      h(
        "footer",
        {},
        h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
        h("button", { type: "submit", class: "primary" }, verb),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

const CHECKPOINTS = {
  name: "checkpoint_every",
  label: "Checkpoint every",
  default: "never",
  description: "Such as 10s. A run with checkpoints goes on after the server restarts.",
};
const TIMES = [
  {
    name: "cron",
    label: "When",
    required: true,
    default: "30 2 * * MON-FRI",
    description: "Minute, hour, day, month and weekday.",
  },
  {
    name: "timezone",
    label: "Time zone",
    value: Intl.DateTimeFormat().resolvedOptions().timeZone,
    default: "UTC",
  },
];
