// A log as a terminal would show it: in colour, and with each progress bar in its last state.
// Any other control sequence stays in the text, where it is spelt out.

const CONTROL = /\x1b\[([\d;:]*)([mKAG])|\x1b\[\?25[hl]|\x1b\(B|\x1b\]8;[^\x07\x1b\n]*(?:\x07|\x1b\\)|[\r\n]|\x08+/g;
const PALETTE = ["#8b93a7", "#ff7d8d", "#58d69b", "#f0c45c", "#82a7ff", "#d99bf5", "#5fd3e0", "#e6e9f2"];
const PLAIN = { colour: null, isBold: false };

// Each line is a list of runs, with their text and their style.
export function linesOf(log) {
  const lines = [[]];
  let [row, style, isAtStart, position] = [0, PLAIN, false, 0];
  const print = (text) => {
    if (!text) return;
    if (isAtStart) lines[row] = [];
    isAtStart = false;
    lines[row].push({ text, ...style });
  };
  for (const match of log.matchAll(CONTROL)) {
    const [control, parameters, command] = match;
    print(log.slice(position, match.index));
    position = match.index + control.length;
    if (command === "m") style = styled(style, parameters.split(/[;:]/).map(Number));
    else if (command === "A") row = Math.max(0, row - (Number(parameters) || 1));
    else if (command === "K" && (isAtStart || Number(parameters))) lines[row] = [];
    else if (control[0] === "\b") erase(lines[row], control.length);
    else if (control === "\n") lines[++row] ??= [];
    if (command === "G" || control === "\r" || control === "\n") isAtStart = true;
  }
  print(log.slice(position));
  while (lines.at(-1)?.length === 0) lines.pop();
  return lines;
}

function erase(runs, count) {
  while (count > 0 && runs.length) {
    const run = runs.pop();
    if (run.text.length > count) runs.push({ ...run, text: run.text.slice(0, -count) });
    count -= run.text.length;
  }
}

// Backgrounds are left out and dark colours lightened, so that no text can hide.
function styled(style, codes) {
  while (codes.length) {
    const code = codes.shift();
    const extended = (code === 38 || code === 48) && extendedColour(codes);
    if (code === 0) style = PLAIN;
    else if (code === 1 || code === 22) style = { ...style, isBold: code === 1 };
    else if (code === 38 || code === 39) style = { ...style, colour: extended };
    else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) style = { ...style, colour: PALETTE[code % 10] };
  }
  return style;
}

// Takes "5;INDEX" or "2;RED;GREEN;BLUE" from the codes.
function extendedColour(codes) {
  const lightened = (levels) => `color-mix(in srgb, rgb(${levels.join(" ")}) 60%, white)`;
  if (codes.shift() === 2) return lightened(codes.splice(0, 3));
  const index = codes.shift();
  if (index < 16) return PALETTE[index % 8];
  if (index >= 232) return lightened(Array(3).fill(8 + 10 * (index - 232)));
  return lightened([36, 6, 1].map((size) => 51 * (Math.floor((index - 16) / size) % 6)));
}
