// What the mouse can pick in a text. Offsets count code points, as in Python.

const LETTER = String.raw`[\p{L}\p{N}][\p{M}\p{Cf}]*`;
// "42,000" and "O'Brien" are one word each, but "Collins" can be picked out of "Collins's".
const JOINER = String.raw`(?<=\p{N})[.,](?=\p{N})|['’](?=\p{L})(?!s\b)`;
const SYMBOL = String.raw`[^\s\p{Cc}\p{L}\p{N}]+`;
const KANA = /[\p{sc=Hiragana}\p{sc=Katakana}]/u;

/** Each word and each symbol, as `{span, isWord}`. */
export function tokensOf(text) {
  // The browser's dictionary finds the words of Japanese and Thai. Chinese is picked character by character.
  const character = KANA.test(text) ? "" : String.raw`\p{sc=Han}\p{M}*|`;
  const token = new RegExp(`(${character}${LETTER}(?:${LETTER}|${JOINER})*)|${SYMBOL}`, "gu");
  const length = (string) => Array.from(string).length;
  const tokens = [];
  let offset = 0;
  for (const { segment } of new Intl.Segmenter(undefined, { granularity: "word" }).segment(text)) {
    for (const match of segment.matchAll(token)) {
      const start = offset + length(segment.slice(0, match.index));
      tokens.push({ span: [start, start + length(match[0])], isWord: match[1] !== undefined });
    }
    offset += length(segment);
  }
  return tokens;
}

/** A word with the signs that belong to it, as in "$3.20", "64%" and "C++". */
export function withSigns(characters, [start, end]) {
  const [signs] = characters.slice(end, end + 4).join("").match(/^[%‰+#\p{Sc}]{1,3}(?![%‰+#\p{Sc}\p{L}\p{N}])/u) ?? [""];
  return [start - /\p{Sc}/u.test(characters[start - 1] ?? ""), end + Array.from(signs).length];
}
