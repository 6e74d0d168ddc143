"""Trains the tiny tokenizers in tokenizers/ with Hugging Face's library, and records their ids for some texts."""

import json
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

FOLDER = Path(__file__).parent / "tokenizers"
PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEXTS = [
    "",
    "The cat sat on the mat. It's the cats' mat, and THEY'RE there!",
    "  the   other\tthing \n\n there.\r\n ",
    "12345 and 2024, or 3.14 ½ aaaaaaa",
    "Café cafe\u0301 İstanbul q\u0307\u0323 \u1112\u1161\u11ab 你好 😀",
    "a\0b\xadc\u180e d\xa0e\u2028f \ufffd",
    '"the\\ <|im_end|> [SEP] <|eot_id|> the  <mask>  cat NewWord newword',
    "the" * 20,
]


def byte_level(pre_tokenizer: pre_tokenizers.PreTokenizer, special: list[str], ignore_merges: bool) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(TEXTS, trainers.BpeTrainer(vocab_size=300, initial_alphabet=alphabet))
    tokenizer.add_special_tokens(special)
    return tokenizer


def own_pattern(digits: str) -> pre_tokenizers.PreTokenizer:
    split = pre_tokenizers.Split(Regex(PATTERN.replace("DIGITS", digits)), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


def bert() -> Tokenizer:
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]", max_input_chars_per_word=30))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    tokenizer.train_from_iterator(TEXTS[:5], trainers.WordPieceTrainer(vocab_size=90, special_tokens=special))
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_tokens(["NewWord"])
    return tokenizer


def record(name: str, tokenizer: Tokenizer) -> None:
    file = json.loads(tokenizer.to_str())
    if name == "digits":
        file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    if name == "llama3":
        del file["model"]["merges"][-20:]  # Only ignore_merges can then reach the last tokens.
    (FOLDER / f"{name}.json").write_text(json.dumps(file, ensure_ascii=name == "digits") + "\n")
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.encode_special_tokens = True
    encoded = [(text, tokenizer.encode(text).ids) for text in TEXTS]
    cases = [[text, ids, tokenizer.decode(ids, skip_special_tokens=False)] for text, ids in encoded]
    (FOLDER / f"{name}.cases.json").write_text(json.dumps(cases) + "\n")


def main() -> None:
    chatml = ["<|im_start|>", "<|im_end|>"]
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    record("digits", byte_level(pre_tokenizers.Sequence(steps), chatml, False))

    spaced = byte_level(pre_tokenizers.ByteLevel(add_prefix_space=True), [], False)
    spaced.add_tokens([AddedToken("<mask>", lstrip=True, rstrip=True, normalized=False)])
    record("spaced", spaced)

    qwen = byte_level(own_pattern(""), chatml, False)
    qwen.normalizer = normalizers.NFC()
    record("qwen", qwen)

    begin = "<|begin_of_text|>"
    llama3 = byte_level(own_pattern("{1,3}"), [begin, "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"], True)
    template = processors.TemplateProcessing(f"{begin} $A", special_tokens=[(begin, llama3.token_to_id(begin))])
    llama3.post_processor = processors.Sequence([processors.ByteLevel(), template])
    record("llama3", llama3)
    record("bert", bert())


if __name__ == "__main__":
    main()
