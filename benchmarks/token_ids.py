"""token_ids.py PROGRAM TOKENIZER.json...: compares our tokens with Hugging Face's on 10,000 varied strings.

PROGRAM is build/benchmarks/token_ids. It needs the `tokenizers` package.
"""

import json
import random
import subprocess
import sys
import unicodedata
from pathlib import Path

from tokenizers import Tokenizer

STRINGS = 10_000
WORDS = """
's 'T 're 'VE 'm 'll 'd n't don't I'M 3.14159 1,000,000 2024 ½ ²³ Ⅻ ٣٤ ... ?! -- $5 a_b ## ##ing
<|endoftext|> <|im_start|> <|im_end|> [CLS] [SEP] [MASK] <think> https://example.org/a?b=c#d
İstanbul Straße ΟΔΟΣ naïve ÅNGSTRÖM ǅ ﬁ Привет 你好\uff0c世界 こんにちは 한국어 مرحبا नमस्ते ไทย 😀 👍🏽 🇩🇪
"""
PIECES = [
    *WORDS.split(),
    *["e\u0301", "a\u0323\u0307\u0301", "q\u0307\u0323", "\u1112\u1161\u11ab", "\U0001f468\u200d\U0001f469"],
    *" \t\n\r\0\x0b\x1c\x7f\x85\xa0\xad\u180e\u2003\u200b\u2028\u3000\ufeff\ufffd\ue000",
    *["  ", "    ", "\n\n", "\r\n", " \n "],
]


def varied_strings() -> list[str]:
    """Prose and code of this project, hard cases, and any characters that Unicode 3.2 had in their present category."""
    root = Path(__file__).parent.parent
    prose = "".join(path.read_text() for path in sorted([*root.glob("docs/*.md"), *root.glob("base/*.c")]))
    category = unicodedata.ucd_3_2_0.category
    characters = [c for c in map(chr, range(0x30000)) if category(c) == unicodedata.category(c) not in ("Cn", "Cs")]
    letters = [c for c in characters if ord(c) < 0x3400]
    rng = random.Random(0)

    def part() -> str:
        start = rng.randrange(len(prose))
        choices = [
            prose[start : start + rng.randrange(120)],
            rng.choice(PIECES),
            rng.choice(PIECES) + " ",
            rng.choice(PIECES) * rng.randrange(40),
            "".join(rng.choices(letters, k=rng.randrange(6))),
            rng.choice(characters),
        ]
        return rng.choice(choices)

    return ["".join(part() for _ in range(rng.randrange(9))) for _ in range(STRINGS)]


def count_differences(program: str, path: str, strings: list[str]) -> int:
    reference = Tokenizer.from_file(path)
    reference.no_padding()
    reference.no_truncation()
    reference.encode_special_tokens = True  # Special tokens in a text stay text.
    lines = "".join(json.dumps(string) + "\n" for string in strings)
    output = subprocess.run([program, path], input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    differences = 0
    for string, line in zip(strings, output.splitlines(), strict=True):
        ours, ids = json.loads(line), reference.encode(string).ids
        text = bytes.fromhex(ours["hex"]).decode(errors="replace")
        if ours["ids"] != ids or text != reference.decode(ids, skip_special_tokens=False):
            differences += 1
            print(f"differs: {string!a}", file=sys.stderr)
    return differences


def main() -> int:
    strings = varied_strings()
    differences = {path: count_differences(sys.argv[1], path, strings) for path in sys.argv[2:]}
    for path, count in differences.items():
        print(f"{path}: {STRINGS - count} of {STRINGS} strings have the same ids and decode to the same text")
    return any(differences.values())


if __name__ == "__main__":
    sys.exit(main())
