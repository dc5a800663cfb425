// A difftwin adapter that answers six questions about shuffle masks.
const readline = require("node:readline");

function classify({ n, mask, scalable, undef }) {
  const live = [...mask.entries()].filter(([, v]) => v >= 0);
  const oneSided = new Set(live.map(([, v]) => v >= n)).size === 1;
  const single = mask.length === n && oneSided;
  const lanesAre = (wanted) => live.every(([i, v]) => v % n === wanted(i));
  return {
    single_source: single,
    identity: single && !scalable && lanesAre((i) => i),
    reverse: single && n >= 2 && lanesAre((i) => n - 1 - i),
    zero_elt_splat: single && lanesAre(() => 0),
    select: mask.length === n && !oneSided && lanesAre((i) => i),
    concat:
      !scalable && mask.length === 2 * n && !undef.includes(true) && live.length > 0 && live.every(([i, v]) => v === i),
  };
}

function apply(shuffle, edit) {
  const { n, mask, undef } = shuffle;
  if (edit.set_mask) return { ...shuffle, mask: edit.set_mask };
  if (edit.commute) {
    return { ...shuffle, mask: mask.map((v) => (v < 0 ? v : (v + n) % (2 * n))), undef: [undef[1], undef[0]] };
  }
  return { ...shuffle, undef: undef.map((old, k) => (k === edit.set_operand ? edit.undef : old)) };
}

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const request = JSON.parse(line);
  const reply =
    request.op === "hello"
      ? { protocol: 1, name: "js-masks", version: "1", tasks: ["mask"] }
      : { id: request.id, answer: classify(request.edits.reduce(apply, request)) };
  console.log(JSON.stringify(reply));
});
