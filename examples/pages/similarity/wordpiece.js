// BERT's uncased tokenizer, from a tokenizer.json.

const PUNCTUATION = /[\p{P}!-/:-@[-`{-~]/u.source;
const IDEOGRAPH = /[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\u{20000}-\u{2fa1f}]/u.source;
const ALONE = new RegExp(`${PUNCTUATION}|${IDEOGRAPH}`, "gu");
const DROPPED = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\p{Mn}\ufffd]/gu;

export class WordPiece {
  #ids;
  #longestWord;

  constructor({ model }) {
    this.#ids = new Map(Object.entries(model.vocab));
    this.#longestWord = model.max_input_chars_per_word;
  }

  encode(text, maxTokens) {
    const plain = [...text.normalize("NFD").replace(DROPPED, "")].map((c) => c.toLowerCase());
    const words = plain.join("").replace(ALONE, " $& ").match(/\S+/gu) ?? [];
    const pieces = words.flatMap((word) => this.#pieces([...word])).slice(0, maxTokens - 2);
    return ["[CLS]", ...pieces, "[SEP]"].map((piece) => this.#ids.get(piece));
  }

  // The longest known piece first, again and again.
  #pieces(letters) {
    if (letters.length > this.#longestWord) return ["[UNK]"];
    const pieces = [];
    for (let start = 0, end; start < letters.length; start = end) {
      const upTo = (stop) => (start ? "##" : "") + letters.slice(start, stop).join("");
      for (end = letters.length; end > start && !this.#ids.has(upTo(end)); ) end--;
      if (end === start) return ["[UNK]"];
      pieces.push(upTo(end));
    }
    return pieces;
  }
}
