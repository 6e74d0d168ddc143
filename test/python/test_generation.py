"""Model.generate, on a model in which each letter leads to the next."""

from pathlib import Path

import numpy as np
import pytest

import nntc

TOKENIZER = Path(__file__).parents[1] / "nntrainer-c/data/tokenizers/qwen.json"
VOCABULARY, END_OF_MESSAGE = 302, 301


@pytest.fixture
def speller():
    sections = {
        "next": {"type": "embedding", "input_shape": "1:1:length", "in_dim": VOCABULARY, "out_dim": VOCABULARY},
        "train_set": {"type": "text", "path": "absent.jsonl", "tokenizer": str(TOKENIZER), "chat_template": "chatml"},
    }
    model = nntc.Model(sections=sections, max_length=64, threads=1)
    table = np.zeros((VOCABULARY, VOCABULARY), np.float32)
    model.set_weights({"next.weight": table})
    try:
        ids = [model.generate(letter, max_tokens=1).prompt_tokens[0] for letter in "\nabc"]
    except nntc.Error as error:
        if "-Dtext" not in str(error):
            raise
        pytest.skip("the library is built without text")
    table[ids, [*ids[1:], END_OF_MESSAGE]] = 100
    model.set_weights({"next.weight": table})
    return model


def test_answers_a_chat_piece_by_piece(speller):
    pieces = []
    answer = speller.generate([{"role": "user", "content": "Spell."}], on_text=pieces.append)
    assert (pieces, str(answer), answer.finish_reason) == (["a", "b", "c"], "abc", "eos")
    assert speller.generate(np.array(answer.prompt_tokens)).tokens == answer.tokens


def test_takes_options(speller):
    first = speller.generate("a", max_tokens=1)
    assert (first.text, first.finish_reason) == ("b", "length")
    assert speller.generate("\n", stop="bc").text == "a"
    assert speller.generate("\n", stop=first.tokens).text == "a"
    samples = [speller.generate("z", max_tokens=8, top_p=0.9, seed=seed).tokens for seed in (1, 1, 2)]
    assert samples[0] == samples[1] != samples[2]


def test_stays_usable_after_an_exception(speller):
    def interrupt(piece):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        speller.generate("\n", on_text=interrupt)
    assert speller.generate("a", max_tokens=2).text == "bc"


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ({"role": "user", "content": "a"}, {}, "a prompt is"),
        ([{"role": "user"}], {}, "a message is"),
        (["a", "b"], {}, "expected token ids"),
        ([2**32], {}, "out of range"),
        ("\ud800", {}, "not UTF-8"),
        ("a", {"max_tokens": 1.5}, "max_tokens"),
        ("a", {"temperature": -1}, "temperature"),
    ],
)
def test_names_what_is_wrong(speller, prompt, options, message):
    with pytest.raises(nntc.Error, match=message):
        speller.generate(prompt, **options)
