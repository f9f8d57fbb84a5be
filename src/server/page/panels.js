// The tabs under the picture.

const rejectedIn = (scene) => sum([...scene.steps, ...scene.entries].map((it) => it.rejected));

function panels(run, scene) {
  const isJob = scene.kind === "job";
  const tabs = [
    isJob ? ["Entries", entriesPanel] : ["Steps", stepsPanel],
    !isJob && ["Rows", rowsPanel],
    !isJob && ["Rejected", rejectedPanel, rejectedIn(scene)],
    !isJob && ["Checkpoints", checkpointsPanel],
    ["Log", logPanel, (run.log ?? []).filter((line) => line.level !== "info").length],
    ["Parameters", parametersPanel],
  ].filter(Boolean);
  const [current, panel] = tabs.find(([name]) => name === ui.tab) ?? tabs[0];
  const tab = ([name, , count]) =>
    h(
      "button",
      {
        role: "tab",
        "data-tab": name,
        "aria-selected": String(name === current),
        onclick: () => ui.set({ tab: name }),
      },
      name,
      count > 0 && h("small", {}, compact(count)),
    );
  return h(
    "section",
    { class: "card panels" },
    h("header", { role: "tablist" }, tabs.map(tab)),
    h(
      "div",
      { class: `panel ${current.toLowerCase()}`, role: "tabpanel", "data-key": current },
      panel(scene, run),
    ),
  );
}

const counter = (count) => (count ? exact(count) : h("span", { class: "zero" }, "0"));

function stepsPanel(scene) {
  if (!scene.steps.length) return nothing("No step has started.");
  const hasWatermarks = scene.steps.some((step) => step.watermark);
  const share = (seconds, kind) => [
    meter(seconds / (scene.seconds || 1), kind),
    h("span", { class: "time" }, duration(seconds)),
  ];
  const row = (step) => [
    {
      class: step.name === ui.step ? "pressable chosen" : "pressable",
      ...pressable(() => choose(scene, step.name)),
    },
    h(
      "b",
      { title: step.name },
      step.name,
      scene.byName.get(step.name).length > 1 && `.${step.copy}`,
    ),
    badge(step.status),
    ...[step.read, step.written, step.input, step.output + step.updated, step.rejected].map(
      counter,
    ),
    share(step.busy_seconds),
    share(step.back_pressured_seconds, "full"),
    ...(hasWatermarks ? [step.watermark && eventTime(step.watermark)] : []),
  ];
  const headings = [
    "Step",
    "Status",
    "#Read",
    "#Written",
    "#Input",
    "#Output",
    "#Rejected",
    "Busy",
    "Held back",
  ];
  return table(hasWatermarks ? [...headings, "Watermark"] : headings, scene.steps.map(row));
}

function entriesPanel(scene) {
  if (!scene.entries.length) return nothing("No entry has started.");
  const longest = most(scene.entries.map((entry) => entry.seconds)) || 1;
  const row = (entry) => {
    const child = Object.hasOwn(scene.children ?? {}, entry.name) && scene.children[entry.name];
    const seconds = entry.seconds + (entry.status === "running" && child ? child.seconds : 0);
    return [
      child ? { class: "pressable", ...pressable(() => choose(scene, entry.name)) } : {},
      h("b", {}, entry.name),
      badge(entry.status),
      child ? h("span", { class: "link" }, icon(child.kind), child.name || "steps") : "",
      ...[
        entry.runs,
        entry.failures,
        entry.input,
        entry.output + entry.updated,
        entry.rejected,
      ].map(counter),
      entry.runs ? [meter(seconds / longest), h("span", { class: "time" }, duration(seconds))] : "",
    ];
  };
  return table(
    ["Entry", "Status", "Opens", "#Runs", "#Failed", "#Input", "#Output", "#Rejected", "Time"],
    scene.entries.map(row),
  );
}

function sampleTable({ step, port, readers, fields, rows }) {
  const cell = (value) =>
    value === null ? h("span", { class: "zero" }, "null") : h("span", { title: value }, value);
  return h(
    "div",
    { class: "sample" },
    h(
      "h3",
      {},
      step,
      port && h("code", {}, port),
      readers.length > 0 && h("small", {}, `to ${readers.join(", ")}`),
    ),
    fields.length
      ? table(
          fields.map((name) => h("span", {}, name)),
          rows.map((row) => [{}, ...row.map(cell)]),
        )
      : nothing("No later step uses a field of these rows, so none is made."),
  );
}

function rowsPanel(scene) {
  const samples = (scene.samples ?? []).filter((it) => it.port !== "errors");
  // By default, where the most values pass.
  const rows = new Map(scene.nodes.map((node) => [node.name, node.rows]));
  const weight = (sample) => sample.fields.length * rows.get(sample.step);
  const step = ui.step ?? samples.toSorted((a, b) => weight(b) - weight(a))[0]?.step;
  const own = samples.filter((it) => it.step === step);
  // What a step has written elsewhere is what it was given.
  const shown = own.some((it) => it.fields.length)
    ? own
    : samples.filter((it) => it.readers.includes(step));
  if (!shown.length && !own.length)
    return nothing(step ? "No row has left this step." : "No rows have moved.");
  return [
    (shown.length ? shown : own).map(sampleTable),
    h(
      "p",
      { class: "hint" },
      "Choose a step to see its rows. Fields that no later step uses are never made.",
    ),
  ];
}

function rejectedPanel(scene) {
  const samples = (scene.samples ?? []).filter((it) => it.port === "errors");
  return samples.length ? samples.map(sampleTable) : nothing("No row has been rejected.");
}

const facts = (pairs) =>
  h(
    "dl",
    {},
    pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

function checkpointsPanel({ checkpoints: it }, run) {
  if (!it) return nothing("This run takes no checkpoints.");
  return facts([
    ["Taken every", `${run.checkpoint_every}`],
    ["Completed", exact(it.completed)],
    ["Failed", exact(it.failed)],
    [
      "Latest",
      it.latest
        ? `${it.latest}, which took ${duration(it.latest_seconds)} and added ${bytes(it.latest_bytes)}`
        : "none yet",
    ],
    ["Resumed from", it.restored_from ? `checkpoint ${it.restored_from}` : "the start"],
    ["Restarts", exact(it.restarts)],
    [
      "Savepoints",
      run.savepoints.length
        ? run.savepoints.map((name) => h("div", {}, h("code", {}, name)))
        : "none",
    ],
  ]);
}

function logPanel(_, { log }) {
  if (!log?.length) return nothing("Nothing has been logged.");
  const line = ({ time, level, subject, text }) =>
    h(
      "div",
      { class: level },
      h("time", {}, clock(time)),
      h("b", { title: subject }, subject),
      h("span", {}, text),
    );
  return h(
    "div",
    { class: "lines" },
    log[0].number > 1 &&
      h("p", { class: "hint" }, `${plural(log[0].number - 1, "earlier line")} not kept`),
    log.map(line),
  );
}

function parametersPanel(_, run) {
  const given = Object.entries(run.params).map(([name, value]) => [name, h("code", {}, value)]);
  return given.length ? facts(given) : nothing("No parameter was given a value.");
}
