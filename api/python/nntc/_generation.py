"""Generates on a thread of its own, so that the caller's stays free to show the text and to take Ctrl-C."""

import ctypes
import operator
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nntc import _library as c
from nntc._errors import Error
from nntc._handle import Handle
from nntc._library import check, decode, encode, lib
from nntc._training import wait_for

Prompt = str | Sequence[int] | Sequence[Mapping[str, str]]

_FINISH_REASONS = ("eos", "length", "stop", "callback")


@dataclass(frozen=True)
class Generation:
    """What a model has generated. `str` gives its text."""

    text: str | None  # Without special tokens. None if the model has no tokenizer.
    tokens: list[int]
    prompt_tokens: list[int]
    finish_reason: str  # "eos" for a token that ends it, "stop" for a stop string, or "length".

    def __str__(self) -> str:
        return self.text or ""


def _ids(tokens: c.Tokens) -> list[int]:
    return list(tokens.ids[: tokens.count])


def _tokens(ids: Sequence[Any]) -> c.Tokens:
    try:
        numbers = [operator.index(each) for each in ids]
    except TypeError:
        raise Error(f"expected token ids, not {ids!r:.80}") from None
    if not all(0 <= number < 2**31 for number in numbers):
        raise Error(f"a token id is out of range in {ids!r:.80}")
    return c.Tokens((ctypes.c_int32 * len(numbers))(*numbers), len(numbers))


def _utf8(text: object) -> bytes:
    """Unlike a path, text is UTF-8 in any locale."""
    if not isinstance(text, str):
        raise Error(f"expected a string, not {text!r:.80}")
    if "\0" in text:
        raise Error(f"{text!r:.80} has a null character")
    return text.encode(errors="surrogatepass")


def _message(message: Any) -> c.Message:
    if not isinstance(message, Mapping) or "role" not in message or "content" not in message:
        raise Error(f"a message is a dict with 'role' and 'content', not {message!r:.80}")
    return c.Message(encode(message["role"]), _utf8(message["content"]))


def tokenize(model: ctypes.c_void_p, prompt: Prompt) -> c.Tokens:
    tokens = c.Tokens()
    if isinstance(prompt, str):
        check(lib.model_tokenize(model, _utf8(prompt), tokens))
    elif isinstance(prompt, Mapping | bytes) or not hasattr(prompt, "__len__"):
        raise Error(f"a prompt is a string, a list of messages or a list of token ids, not {prompt!r:.80}")
    elif len(prompt) and isinstance(prompt[0], Mapping):
        messages = [_message(message) for message in prompt]
        check(lib.model_tokenize_chat(model, (c.Message * len(messages))(*messages), len(messages), tokens))
    else:
        return _tokens(prompt)
    return tokens


def options_for(
    model: ctypes.c_void_p, numbers: Mapping[str, float | None], stop: str | Sequence[str | int]
) -> c.GenerationOptions:
    options = c.GenerationOptions(struct_size=ctypes.sizeof(c.GenerationOptions))
    check(lib.model_generation_defaults(model, options))
    given = {name: value for name, value in numbers.items() if value is not None}
    if not options.temperature and given.keys() & {"top_k", "top_p"}:
        options.temperature = 1  # Whoever narrows the choice means to sample.
    for name, value in given.items():
        try:
            setattr(options, name, value)
        except TypeError:  # noqa: PERF203
            raise Error(f"{name} cannot be {value!r:.80}") from None
    stops = [stop] if isinstance(stop, str) else list(stop)
    strings = [_utf8(each) for each in stops if isinstance(each, str)]
    options.stop_strings = (ctypes.c_char_p * len(strings))(*strings)
    options.stop_string_count = len(strings)
    options.stop_tokens = _tokens([each for each in stops if not isinstance(each, str)])
    return options


def generate(
    handle: Handle, prompt: c.Tokens, options: c.GenerationOptions, on_text: Callable[[str], object] | None
) -> Generation:
    results: queue.SimpleQueue[str | Generation | BaseException] = queue.SimpleQueue()
    is_stopped = threading.Event()

    def on_piece(_: object, piece: bytes) -> bool:
        if piece and on_text:
            results.put(decode(piece))
        return not is_stopped.is_set()

    def run() -> Generation:
        pointer = ctypes.POINTER(c.GenerationInfo)()
        check(lib.model_generate(handle.model, prompt, options, c.TextFunction(on_piece), None, pointer))
        info = pointer.contents
        text = None if info.text is None else decode(info.text)
        return Generation(text, _ids(info.tokens), _ids(prompt), _FINISH_REASONS[info.finish_reason])

    def work() -> None:
        try:
            with handle.training_lock:
                if not is_stopped.is_set():
                    results.put(run())
        except BaseException as error:
            results.put(error)

    try:
        threading.Thread(target=work, name="nntc generation", daemon=True).start()
        while isinstance(result := wait_for(results), str):
            if on_text:
                on_text(result)
    finally:
        is_stopped.set()
        with handle.training_lock:
            pass
    if isinstance(result, BaseException):
        raise result
    return result
