// SmolLM2's tokenizer, from a tokenizer.json: GPT-2's byte pairs, with each digit apart.

const WORDS = /'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+/gu;

// The vocabulary spells each byte as a visible character.
const isVisible = (byte) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
const BYTES = Array.from({ length: 256 }, (_, byte) => byte);
const HIDDEN = BYTES.filter((byte) => !isVisible(byte));
const LETTERS = BYTES.map((b) => String.fromCharCode(isVisible(b) ? b : 256 + HIDDEN.indexOf(b)));

export class BytePairs {
  #ids;
  #pieces = [];
  #ranks;

  constructor({ model }) {
    this.#ids = new Map(Object.entries(model.vocab));
    for (const [piece, id] of this.#ids) this.#pieces[id] = piece;
    this.#ranks = new Map(model.merges.map((pair, rank) => [[pair].flat().join(" "), rank]));
  }

  idOf(piece) {
    return this.#ids.get(piece);
  }

  // Marks such as <|im_end|> are plain text here. A few control bytes have no token.
  encode(text) {
    const words = text.split(/(\p{N})/u).flatMap((part) => part.match(WORDS) ?? []);
    const spelled = (word) => Array.from(new TextEncoder().encode(word), (byte) => LETTERS[byte]);
    const known = (word) => spelled(word).filter((letter) => this.#ids.has(letter));
    return words.flatMap((word) => this.#merged(known(word))).map((piece) => this.idOf(piece));
  }

  decode(ids) {
    const letters = ids.map((id) => this.#pieces[id]).join("");
    return new TextDecoder().decode(Uint8Array.from(letters, (letter) => LETTERS.indexOf(letter)));
  }

  // The pair that was learnt first merges first.
  #merged(pieces) {
    for (;;) {
      const ranks = pieces.map((left, i) => this.#ranks.get(`${left} ${pieces[i + 1] ?? ""}`));
      const best = ranks.reduce((least, rank = Infinity) => Math.min(least, rank), Infinity);
      if (best === Infinity) return pieces;
      const at = ranks.indexOf(best);
      pieces.splice(at, 2, pieces[at] + pieces[at + 1]);
    }
  }
}
