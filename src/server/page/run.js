// The view of one run.

// The run itself, or the child that the user has opened.
function sceneOf(run) {
  let [scene, path] = [run, []];
  for (const entry of ui.path) {
    if (!Object.hasOwn(scene.children ?? {}, entry)) break;
    [scene, path] = [scene.children[entry], [...path, entry]];
  }
  const isInside = (problem) => path.every((entry, at) => problem.entries[at] === entry);
  const blamed = new Set(
    run.problems.filter(isInside).map((it) => it.entries[path.length] ?? it.step),
  );
  const byName = Map.groupBy([...scene.steps, ...scene.entries], (it) => it.name);
  const isOver = hasEnded(run.status) || hasEnded(scene.status);
  // A child that could not start has no status of its own.
  const status = isOver && !hasEnded(scene.status) ? "failed" : scene.status;
  return { ...scene, path, blamed, byName, isOver, status };
}

// `actions` has `control` and `report`, unless this is a report.
function runView(run, actions) {
  const scene = sceneOf(run);
  const hasChart = scene.kind !== "job";
  return [
    heading(run, scene, actions),
    h("div", { class: "problems", role: "alert" }, run.problems.map(problem)),
    h(
      "div",
      { class: "tiles" },
      (hasChart ? stepTiles(scene) : entryTiles(scene)).filter(Boolean).map(tile),
    ),
    h("div", {}, graph(scene)),
    h(
      "div",
      { class: hasChart ? "lower split" : "lower" },
      panels(run, scene),
      hasChart && chart(scene),
    ),
  ];
}

const CONTROLS = {
  pause: ["pause", "Pause", "Hold every step"],
  resume: ["start", "Resume", "Go on from where it is"],
  savepoint: ["savepoint", "Savepoint", "Save a copy of its state that a run can start from"],
  stop: ["stop", "Stop", "Read no more, and commit what has been read"],
  cancel: ["cancel", "Cancel", "End at once, and commit nothing more"],
};

function heading(run, scene, actions) {
  const control = (name) => {
    const [glyph, label, about] = CONTROLS[name];
    const title =
      name === "stop" && run.kind === "job"
        ? "Let the running entries end, and start no more"
        : about;
    return h(
      "button",
      { class: name, "data-key": name, title, onclick: () => actions.control(name) },
      icon(glyph),
      label,
    );
  };
  const back = (name, depth) => [
    h(
      "a",
      pressable(() =>
        ui.set({ path: scene.path.slice(0, depth), step: null, tab: null, view: null }),
      ),
      name,
    ),
    h("span", { class: "slash" }, "/"),
  ];
  const names = [run.name, ...scene.path];
  const about = [
    h("code", {}, run.definition),
    run.schedule && `schedule ${run.schedule}`,
    run.started_at ? `started ${moment(run.started_at)}` : `queued ${moment(run.created_at)}`,
  ];
  return h(
    "div",
    { class: "heading" },
    h(
      "div",
      {},
      h(
        "div",
        { class: "title" },
        h("h1", {}, names.slice(0, -1).map(back), names.at(-1)),
        h("span", { id: "status" }, badge(scene.status)),
      ),
      h(
        "p",
        {},
        about.filter(Boolean).map((it) => h("span", {}, it)),
      ),
    ),
    actions &&
      h(
        "div",
        { class: "controls" },
        run.controls.map(control),
        actions.report &&
          h(
            "a",
            { class: "button", href: actions.report, download: `run-${run.id}.html` },
            icon("download"),
            "Report",
          ),
      ),
  );
}

// Messages put names and code between backticks.
const quoted = (text) =>
  text.split(/`([^`]*)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

function problem({ message, entries, step, field, location, help }) {
  const owners = [...entries, step, field && `field ${field}`].filter(Boolean);
  return h(
    "div",
    { class: "problem" },
    icon("warning"),
    h(
      "div",
      {},
      h("b", {}, owners.length > 0 && `${owners.join(" → ")}: `, quoted(message)),
      (help || location) &&
        h("p", {}, location && h("code", { class: "location" }, location), help && quoted(help)),
    ),
  );
}

const tile = ([label, value, note, kind = ""]) =>
  h(
    "div",
    { class: `card tile ${kind}`, "data-tile": label },
    h("span", {}, label),
    h("b", { title: value }, value),
    h("small", {}, note),
  );

function stepTiles(scene) {
  const flow = (label, nodes) => {
    const total = (figure) => sum(nodes.map((node) => scene.nodes[node][figure]));
    return [
      label,
      exact(total("rows")),
      `${compact(total("rows_per_second"))} a second${scene.isOver ? " overall" : ""}`,
    ];
  };
  const { sources, sinks } = ends(scene);
  const [rejected, rejecting] = [
    rejectedIn(scene),
    scene.steps.filter((step) => step.rejected).length,
  ];
  const slowest = scene.nodes.find((node) => node.name === scene.bottleneck);
  const watermark = scene.steps
    .map((step) => step.watermark)
    .filter(Boolean)
    .sort((a, b) => new Date(a) - new Date(b))[0];
  const { checkpoints } = scene;
  const done = scene.nodes.filter((node) => statusOf(scene, node.name) === "finished").length;
  return [
    [
      "Time",
      duration(scene.seconds),
      `${exact(done)} of ${plural(scene.nodes.length, "step")} finished`,
    ],
    flow("Rows in", sources),
    flow("Rows out", sinks),
    [
      "Rejected",
      exact(rejected),
      rejected ? `by ${plural(rejecting, "step")}` : "no rows",
      rejected ? "bad" : "",
    ],
    slowest
      ? [
          "Bottleneck",
          slowest.name,
          slowest.busy >= 0.1 ? `works ${percent(slowest.busy)} of a core` : "rows wait for it",
          "full",
        ]
      : ["Bottleneck", "None", "no step holds the others back"],
    watermark && [
      "Watermark",
      eventTime(watermark).slice(-8),
      `${eventTime(watermark).slice(0, -9)}  UTC`,
    ],
    checkpoints && [
      "Checkpoint",
      checkpoints.latest ? exact(checkpoints.latest) : "None",
      checkpoints.latest
        ? `${bytes(checkpoints.latest_bytes)} in ${duration(checkpoints.latest_seconds)}`
        : "has been taken yet",
    ],
  ];
}

function entryTiles({ entries, nodes, seconds }) {
  const total = (figure) => sum(entries.map((entry) => entry[figure]));
  const running = entries.filter((entry) => entry.status === "running").map((entry) => entry.name);
  return [
    [
      "Time",
      duration(seconds),
      `${exact(entries.filter((it) => it.runs).length)} of ${exact(nodes.length)} entries reached`,
    ],
    ["Running", running.join(", ") || "Nothing", `${plural(total("runs"), "start")} in all`],
    ["Failures", exact(total("failures")), "counting each try", total("failures") ? "bad" : ""],
    ["Input", exact(total("input")), "rows from files and servers"],
    ["Output", exact(total("output") + total("updated")), "rows to files and servers"],
  ];
}
