// Outlines on a grid of 24.

const ICONS = {
  samovar:
    "M10 2h4M9 5h6c2.5 1 4 3 4 6 0 4-3 7-7 7s-7-3-7-7c0-3 1.5-5 4-6zM12 2v3M12 18v3M8 21h8M5 9H2.5v3H5M19 12h3v2.5",
  start: "M7 4.5v15l12-7.5z",
  pause: "M8 5v14M16 5v14",
  stop: "M6 6h12v12H6z",
  cancel: "M6 6l12 12M18 6L6 18",
  savepoint: "M7 3h10v18l-5-4-5 4z",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  theme: "M12 3a9 9 0 1 0 9 9 7 7 0 0 1-9-9z",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  check: "M5 12.5l4.5 4.5L19 7.5",
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.5v.01",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2",
  source: "M14 4h6v16h-6M3 12h12M11 8l4 4-4 4",
  sink: "M12 3v11M8 10l4 4 4-4M4 14v6h16v-6",
  table: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  file: "M6 3h8l5 5v13H6zM14 3v5h5M9.5 13h6M9.5 17h6",
  grid: "M4 5h16v14H4zM4 10h16M10 5v14",
  filter: "M4 5h16l-6 8v6l-4-2v-4z",
  branch: "M3 12h7l5-6h6M10 12l5 6h6M18 3l3 3-3 3M18 15l3 3-3 3",
  join: "M9 6a6 6 0 1 0 0 12A6 6 0 0 0 9 6zM15 6a6 6 0 1 0 0 12 6 6 0 0 0 0-12z",
  lookup: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5L20 20",
  group: "M18 5H6l7 7-7 7h12",
  sort: "M4 6h16M4 12h11M4 18h6",
  compute: "M4 8h7M7.5 4.5v7M14 8h6M5 15l5 5M10 15l-5 5M14 15.5h6M14 19.5h6",
  select: "M4 4h16v16H4zM9.5 4v16M14.5 4v16",
  script: "M8 7l-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14",
  text: "M5 7V5h14v2M12 5v14M9 19h6",
  shield: "M12 3l8 3v6c0 4-3 7.5-8 9-5-1.5-8-5-8-9V6zM8.5 12l2.5 2.5 4.5-5",
  message: "M4 5h16v11H10l-4 4v-4H4zM8 9h8M8 12.5h5",
  number: "M10 4L8 20M16 4l-2 16M4.5 9H20M4 15h15.5",
  transformation: "M3 4h6v6H3zM15 14h6v6h-6zM9 7h9v7",
  job: "M4 6l1.5 1.5L8 5M4 12l1.5 1.5L8 11M4 18l1.5 1.5L8 17M12 6.5h8M12 12.5h8M12 18.5h8",
  step: "M5 12h14M14 7l5 5-5 5",
};

// The first pattern that a type's name matches gives its icon and its family's colour.
const FAMILIES = [
  [/^(special|start)$/, "start", "flow"],
  [/^(run|trans|pipeline|mapping|simplemapping)/, "transformation", "combine"],
  [/^(job|workflow)/, "job", "combine"],
  [/abort/, "warning", "flow"],
  [/success/, "check", "write"],
  [/log$|mail/, "message", "flow"],
  [/lookup|fuzzy/, "lookup", "combine"],
  [/join|merge|append|compare/, "join", "combine"],
  [/^read_table|tableinput|^query$/, "table", "read"],
  [/table|sql|update|delete|bulk|truncate/, "table", "write"],
  [/^read_|input|getxml/, "file", "read"],
  [/^write_|output|writer|discard|file/, "sink", "write"],
  [/grid|^rows$/, "grid", "read"],
  [/generat|injector|variable|systeminfo/, "source", "read"],
  [/filter|limit|unique|sample/, "filter", "flow"],
  [/switch|condition|eval$/, "branch", "flow"],
  [/valid/, "shield", "flow"],
  [/throttle|delay|wait|block|window|watermark/, "clock", "flow"],
  [/group|rollup|pivot|normali/, "group", "combine"],
  [/sort/, "sort", "combine"],
  [/script|shell|janino/, "script", "change"],
  [/select/, "select", "change"],
  [/sequence|range|checksum/, "number", "change"],
  [/string|concat|split|regex|extract|mapper/, "text", "change"],
  [/calc|compute|formula|constant|value|null/, "compute", "change"],
];

function family(kind) {
  const found = FAMILIES.find(([pattern]) => pattern.test(kind?.toLowerCase() ?? ""));
  return { glyph: found?.[1] ?? "step", colour: found?.[2] ?? "flow" };
}

const icon = (name) =>
  s(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    s("path", { d: ICONS[name] }),
  );
