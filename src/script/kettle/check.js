// Follows names such as `java.util.Date` and `_step_.getTrans().getName` through the library.

/** The chain up to the class or the method that is missing, if one is. */
function missing(chain) {
  const isStep = chain[0].startsWith('_');
  let found = isStep ? globalThis : globalThis.Packages;
  for (const [at, name] of chain.entries()) {
    if (name === '()') {
      found = isStep ? attempt(found, null) : null;
      if (found?.constructor !== Object) return null;
    } else if (found !== Object(found)) {
      return null;
    } else if (name in found) {
      found = found[name];
    } else {
      const named = isStep ? at : chain.findIndex((it) => /^[A-Z]/.test(it));
      return chain.slice(0, named < 0 ? undefined : Math.max(named, at) + 1).join('.').replaceAll('.(', '(');
    }
  }
  return null;
}

return given.chains.map(missing).filter((it) => it !== null);
