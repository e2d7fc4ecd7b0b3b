/** The sum of a metric's series that have all of `labels`. */
export function sumOfSeries(scrape, name, labels = {}) {
  const wanted = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
  return scrape
    .split("\n")
    .filter((line) => line.split(/[{ ]/)[0] === name)
    .filter((line) => wanted.every((pair) => line.includes(pair)))
    .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}
