// The end of a library for rows: the code that goes around the script. The part before it has
// declared `dialect`. The code is made for the fields at hand, so that a row needs no loop.

const RESERVED = /^(break|case|catch|class|const|continue|debugger|default|delete|do|else|enum|export|extends|false|finally|for|function|if|import|in|instanceof|new|null|return|super|switch|this|throw|true|try|typeof|var|void|while|with)$/;
const isName = (text) => /^[\p{ID_Start}_$][\p{ID_Continue}$]*$/u.test(text) && !RESERVED.test(text);
const global = (name) => (isName(name) ? `this.${name}` : `this[${JSON.stringify(name)}]`);

/** Null for a variable that does not exist. One from `let` is not a property of `this`. */
function variable(name) {
  const exists = `${JSON.stringify(name)} in this`;
  if (!isName(name)) return `${exists} ? ${global(name)} : null`;
  return `typeof ${name} !== 'undefined' || ${exists} ? ${name} : null`;
}

let count = 0;

/** The name under which the code can call a function. */
function exposed(work) {
  const name = `__samovar${count++}`;
  Object.defineProperty(globalThis, name, { value: work });
  return name;
}

const through = (work, code) => (work ? `${exposed(work)}(${code})` : code);
const get = exposed(given.get);
const loads = given.named.map((at) => {
  return `${global(given.inputs[at].name)} = ${through(dialect.reader(at), `${get}(${at})`)};`;
});
const load = (dialect.before ? `${exposed(dialect.before)}();` : '') + loads.join('');
const results = given.results.map(([at, name], result) => {
  return through(dialect.writer(at, result), name === null ? '' : variable(name));
});
const put = `${exposed(given.put)}(${results.join(', ')})`;
const keeps = dialect.keeps ? `if (${exposed(dialect.keeps)}())` : '';

return [
  load,
  `while (${exposed(given.next)}()) try { ${load} { `,
  `; ${keeps} ${put} } } catch (thrown) { ${exposed(given.reject)}(thrown) }`,
];
