"""Writes a folder of seeds and a dictionary for each fuzz target.

Each target's source says how its inputs are laid out. Those in regressions/ once found a fault, and are seeds too.
"""

import gzip
import io
import json
import re
import struct
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent.parent

DENSE = "[in] type=input input_shape=1:1:4 [fc] type=fully_connected unit=3 activation=softmax"
DESCRIPTIONS = [
    "[Model] loss=cross batch_size=2 epochs=2 keep_best=true patience=2 pull_to_base=0.1 checkpoint_path=run "
    "checkpoint_every=2 save_path=out.bin save_best_path=best clip_grad_by_norm=1 [Optimizer] type=adamw "
    "moment_dtype=qint8 [LearningRateScheduler] type=step learning_rate=0.1,0.01 iteration=1 " + DENSE,
    "[Model] loss=mse optimizer=adam learning_rate=1e-3 decay_rate=0.9 decay_steps=2 model_tensor_type=QINT8-FP16 "
    "rename=a:fc,.gamma:.weight save_dtype=uint4:axis1:group2 [DataSet] TrainData=a.ini TestData=b.ini " + DENSE,
    "[Model] loss=mse batch_size=8 memory_budget=12KiB swap_dir=. saved_dtype=bf16 isa=portable [Optimizer] type=sgd "
    "[conv] type=conv2d input_shape=2:6:6 filters=4 kernel_size=3,3 padding=1,1,0,2 [norm] type=batch_normalization "
    "activation=relu [pool] type=pooling2d pooling=max pool_size=2,2 stride=2,2 [drop] type=dropout dropout_rate=0.5",
    "[Model] loss=mse activation_dtype=qint8 float_islands=true [Optimizer] [LearningRateScheduler] type=cosine "
    "max_learning_rate=1 min_learning_rate=0 decay_steps=2 [test_set] type=csv path='a.ini' classes=a,b,c ;remark "
    + DENSE
    + " lora_rank=1\f1,2,3,4,a",
    "[Model] loss=mse rename=fc:out,.bias:.b [Optimizer] epsilon=0.000000 [train_set] type=npy path=a,b label_path=c "
    "[valid_set] type=dir path=. mean=[0.5,0.5] classes='" + "x" * 1100 + ",y' " + DENSE + " flatten=true "
    "[out] type=fully_connected unit=3 shared_from=fc input_layers=in [loss] type=mse input_layers=fc/flatten_realized",
    "[Model] loss=mse frozen_dtype=bcq2 cache_features=true [Optimizer] [in] type=input input_shape=4 "
    "[one] backbone=a.ini trainable=false [two] backbone=a.ini [sum] type=addition input_layers=x,\\ y(0)"
    "\f[x] type=fully_connected unit=4 [more] backbone=b.ini\f[y] type=identity input_layers=x",
    "[Model] loss=mse max_length=4 [Optimizer] [in] type=input input_shape=1:length:3 [rnn] type=gru unit=2 "
    "return_sequences=true [fc] type=fully_connected unit=2 [mean] type=reduce_mean axis=2",
    "[Model] loss=cross lora_targets=hidden lora_rank=2 lora_alpha=4 train=fc,*.bias freeze=h?dden.bias [Optimizer] "
    "[in] type=input input_shape=1:1:4 [hidden] type=fully_connected unit=4 "
    "[fc] type=fully_connected unit=3 activation=softmax",
]


def ini() -> Iterator[bytes]:
    recorded = (ROOT / "test/layers/recorded/models.txt").read_text().splitlines()
    texts = [words.replace(" ", "\n") + "\n" for words in DESCRIPTIONS + [line.split(" ", 1)[1] for line in recorded]]
    yield from (text.encode() for text in texts)
    for encoding in "utf-8-sig", "utf-16", "utf-16-be":
        yield ("# é\U0001f600\u00a0\n" + texts[0]).replace("\n", "\r\n").encode(encoding)


def properties() -> Iterator[bytes]:
    ending = b"\2\4buffer_size=2|path=data.raw\n\3\0loss=mse | batch_size=2\n\4\0save_path=a|b.bin\n\5\1fc\n"
    start = b"\0\0input_shape=2:4:4|name=in\n"
    yield start + b"\0\1unit=2 | name=FC|activation=relu\n\1\1learning_rate=0.1\n" + ending
    yield (
        start
        + b"\0\3filters=2|kernel_size=[3, 3]\n\0\2axis=1\n\1\x08beta1=0.5\flearning_rate=1,2|iteration=1\n"
        + ending
    )
    yield b"\0\x0cinput_shape=1:3:2|unit=2\n\0\x80name=loss\n\1\2weight_decay=0.1\n" + ending


def csv() -> Iterator[bytes]:
    yield b'\1\0\0standardize=true\na,b,label\n1,2.5,cat\n3e2,-4,"d""og"\n5,6,Cat\n'
    yield b"\1\0\1label_column=1|ignore_columns=id\nTitle\r\n\r\ny;id;a;b\r\n0;x;1,5;2\r\n2;y;1.234,5;4\r\n"
    yield b"\0\1\0classes=no,yes|header_row=0\n" + "1\tno\n2\tyes\n\U0001f600".encode("utf-16")
    yield b"\2\3\0label_column=-1,-2|separator=space|decimal_mark=point\n# a b c d e\n1 2 3 4 5\n6 7 8 9 0"
    yield b"\1\2\0\n" + gzip.compress(b",0,1,2\n0,1,2,3\n1,4,5,6\n", mtime=0)
    yield b"\1\0\2\na,b,label\n1,2,cat\n3,4,dog\n5,6,fox\n"
    yield b'\4\2\0standardize=true\nx,city,ok,y\n1,Oslo,True,10\nNA,Bern,?,\n"1,234.5",,false,30\nTotal,,,40\n'
    yield b'\4\0\10\n"when","at","kind"\n"1",13/02/2024 2:19 PM,06:00,a\n"2","Mar 3, 24",7:30:15.5,b\n"3",,,a\n'
    yield b"\14\2\0embedding_columns=c,z\nc,x,z,y\nu,1,20,5\nv,3,10.0,6\ne\xcc\x81,1,,7\n"
    log = b"".join(b"%d,%d,%c,%d\n" % (row // 12, row, 97 + row % 2, row % 3) for row in range(36))
    yield b"\5\0\10window=2|stride=2|recording_column=1|window_label=majority|standardize=true\n" + log
    yield b"\6\3\10window=2|horizon=2|categorical_columns=1|date_order=day_first\n" + log
    yield b"\0\0\0\n\xef\xbb\xbfa|caf\xe9\n1|\x80\n2|b\n"


def npy(descr: str, shape: tuple[int, ...], data: bytes, fortran: bool = False) -> bytes:
    header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data


def npz(method: int, members: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, member in members.items():
            writer.writestr(zipfile.ZipInfo(name), member, method)
    return archive.getvalue()


def widened(archive: bytes) -> bytes:
    """The same archive of one member, with the records of ZIP64."""
    start = archive.index(b"PK\1\2")
    entry, end = bytearray(archive[start:-22]), archive[-22:]
    packed, plain = struct.unpack_from("<II", entry, 20)
    struct.pack_into("<IIHH", entry, 20, 2**32 - 1, 2**32 - 1, len(entry) - 46, 20)
    body = archive[:start] + entry + struct.pack("<HHQQ", 1, 16, plain, packed)
    wide_end = b"PK\6\6" + struct.pack("<QHHIIQQQQ", 44, 45, 45, 0, 0, 1, 1, len(body) - start, start)
    return body + wide_end + b"PK\6\7" + struct.pack("<IQI", 0, len(body), 1) + end


def arrays() -> Iterator[bytes]:
    floats = npy("<f4", (2, 2), struct.pack("<4f", 0, 1, 0.5, 1))
    idx = b"\0\0\x08\3" + struct.pack(">3I", 2, 2, 2) + bytes(range(8))
    yield from (b"\0\2\0" + floats, b"\1\1\0" + floats, b"\0\3\0" + idx, b"\0\0\0" + gzip.compress(idx, mtime=0))
    yield b"\0\2\1" + npy(">i2", (2, 3, 2), struct.pack(">12h", *[0, 1, 2] * 4), fortran=True)
    yield b"\0\0\0" + npz(zipfile.ZIP_DEFLATED, {"x.npy": floats})
    yield b"\0\0\0" + widened(npz(zipfile.ZIP_STORED, {"x.npy": floats}))
    yield b"\2\0\0" + npz(zipfile.ZIP_STORED, {"y.npy": b"", "x.npy": npy("|b1", (2,), b"\0\1")})
    yield b"\3\3\0" + struct.pack("<9f", *[0, 2, 1] * 3)


def bmp(bits: int, method: int, extra: bytes, height: int = 2) -> bytes:
    info = struct.pack("<IiiHHI20x", 40, 3, height, 1, bits, method) + extra
    return b"BM" + struct.pack("<8xI", 14 + len(info)) + info + bytes([1, 0] * 12)


def png(depth: int, colour: int, interlaced: bool, chunks: dict[bytes, bytes]) -> bytes:
    header = struct.pack(">II5B", 3, 2, depth, colour, 0, 0, interlaced)
    chunks = {b"IHDR": header, **chunks, b"ROWS": bytes([0, 1] * 32), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(struct.pack(">I", len(v)) + k + v + bytes(4) for k, v in chunks.items())


def jpeg(width: int, height: int, components: int, progressive: bool, marker: bytes) -> bytes:
    """A grey image, in which a zero bit codes each difference and each end of a block."""

    def segment(code: int, body: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, code, len(body) + 2) + body

    numbers = range(1, components + 1)
    frame = struct.pack(">BHHB", 8, height, width, components) + b"".join(bytes([n, 0x11, 0]) for n in numbers)
    codes = b"".join(bytes([kind, 1, 1, *[0] * 14, 0, 3]) for kind in (0, 0x10))
    scan = bytes([components, *(byte for n in numbers for byte in (n, 0)), 0, 0 if progressive else 63, 0])
    blocks = -(-width // 8) * -(-height // 8) * components
    parts = [(marker[0], marker[1:]), (0xDB, bytes([0, *[9] * 64])), (0xC0 + 2 * progressive, frame), (0xC4, codes)]
    data = bytes(-(-blocks // (8 if progressive else 4)))
    return b"\xff\xd8" + b"".join(segment(*part) for part in [*parts, (0xDA, scan)]) + data + b"\xff\xd9"


def images() -> Iterator[bytes]:
    exif = b"MM\0*" + struct.pack(">IHHHIH6x", 8, 1, 0x112, 3, 1, 6)
    files = [
        bmp(24, 0, b""),
        bmp(4, 0, bytes(range(8)), height=-2),
        bmp(16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F)),
        b"BM" + struct.pack("<8xIIHHHH", 32, 12, 3, 2, 1, 1) + bytes(range(14)),
        png(8, 2, False, {b"eXIf": exif}),
        png(16, 6, True, {}),
        png(2, 3, False, {b"PLTE": bytes(range(12)), b"tRNS": b"\x80"}),
        jpeg(50, 60, 3, False, b"\xe1Exif\0\0" + exif),
        jpeg(9, 8, 4, False, b"\xeeAdobe\0d\0\0\0\0\0"),
        jpeg(730, 730, 1, True, b"\xfe"),
    ]
    yield from (bytes([i, i // 4]) + b"at\n" + file for i, file in enumerate(files))


def sounds() -> Iterator[bytes]:
    samples = bytes(range(64))

    def wav(code: int, channels: int, rate: int, bits: int) -> bytes:
        frame = channels * bits // 8
        form = b"fmt " + struct.pack("<IHHIIHH", 16, code, channels, rate, rate * frame, frame, bits)
        return form + b"data" + struct.pack("<I", len(samples)) + samples

    common = b"COMM" + struct.pack(">IHIHH", 18, 1, 32, 16, 0x400B) + b"\xfa" + bytes(7)
    described = b"desc" + struct.pack(">Qd4s5I", 32, 8000, b"lpcm", 0, 2, 1, 1, 16)
    fields = b"sample_count -i 32\nsample_n_bytes -i 2\nchannel_count -i 1\nsample_rate -i 8000\nend_head\n"
    files = [
        b"RIFF\x64\0\0\0WAVE" + wav(1, 1, 8000, 16),
        b"RIFF\x64\0\0\0WAVE" + wav(3, 2, 11025, 32),
        b"RF64\xff\xff\xff\xffWAVEds64" + struct.pack("<I3QI", 28, 136, 64, 64, 0) + wav(7, 1, 8000, 8),
        b"FORM\0\0\0\x6eAIFF" + common + b"SSND" + struct.pack(">3I", 72, 0, 0) + samples,
        b"caff\0\1\0\0" + described + b"data" + struct.pack(">QI", 68, 0) + samples,
        b".snd" + struct.pack(">5I", 24, 64, 3, 16000, 2) + samples,
        (b"NIST_1A\n   1024\n" + fields).ljust(1024) + samples,
        b"OggS" + bytes(22) + b"\1\x40" + samples,
        b"ID3\4" + bytes(6) + b"\xff\xfb\x90\0" + bytes(32) + b"Xing" + struct.pack(">3I", 3, 1, 417),
    ]
    yield from (bytes([i, i // 3]) + file for i, file in enumerate(files))


def weights() -> Iterator[bytes]:
    """The target makes more. These are files from elsewhere, and ones that keep what we know of the data."""

    def seed(model: int, shapes: dict[str, list[int]], dtype: str, metadata: dict[str, str]) -> bytes:
        tensors = {name: {"dtype": dtype, "shape": shape} for name, shape in shapes.items()}
        return bytes([model, 2, 1]) + json.dumps({"__metadata__": metadata, **tensors}).encode() + b"\0\1\2\3\x3e"

    table = {"classes": ["x", "y"], "columns": list("abcd"), "column_mean": [0] * 4, "column_deviation": [2] * 4}
    for schema in table, {"resize": "stretch", "mean": [0.5], "deviation": [0.25]}:
        yield seed(0, {"head.bias": [3]}, "BF16", {"nntc.data": json.dumps(schema)})
    yield seed(0, {"head.bias": [3]}, "BF16", {"nntc.input_peaks": "0.5,1"})
    theirs = {"module.look.in_proj_weight": [6, 2], "rnn.bias_ih_l0": [2], "rnn.bias_hh_l0": [2], "fc.gamma": [3, 2]}
    yield seed(2, theirs, "F64", {"format": "pt"})
    yield b"\0\0\2" + (ROOT / "test/api/formats/version2.safetensors").read_bytes()


def onnx() -> Iterator[bytes]:
    """Real files, and a recipe for each operator: one node on an image, with initializers as its other inputs."""
    gru = (ROOT / "test/python/recorded/tiny_gru/default.onnx").read_bytes()
    yield from (b"\0" + gru, b"\1" + gru)
    yield b"\0" + (ROOT / "test/nntrainer-c/frontends/recorded_qdq/uint8_per_channel.onnx").read_bytes()
    for quantized in sorted(ROOT.glob("test/nntrainer-c/frontends/recorded_qdq/*.onnx")):
        yield b"\0" + quantized.read_bytes()
    for operator in range(70):
        yield bytes([3, 0, 0, 3, 6, 0, 0, 0, 0, 0, operator, 0, 0, 1, 0, 4])


def tokenizers() -> Iterator[bytes]:
    chat = [{"role": "user", "content": "Café 12 <mask> 你"}, {"role": "assistant", "content": "<think>a</think>b"}]
    template = rb"'<|im_start|>system\nHi<|im_end|>' reasoning_content"
    for name in ("bert", "digits", "llama3", "qwen", "spaced"):
        tokenizer = (ROOT / f"test/nntrainer-c/data/tokenizers/{name}.json").read_bytes()
        for row in ({"messages": chat}, {"text": chat[0]["content"]}, {"prompt": "the", "completion": " cat"}):
            yield b"\n".join([json.dumps(row).encode(), template, tokenizer])


def ggufs() -> Iterator[bytes]:
    yield (ROOT / "test/api/gguf_files/smallest.gguf").read_bytes()


def documented_words(*pages: str) -> list[bytes]:
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    quoted = re.findall(r"`(?:type = )?([\w.:-]{2,40})`", text)
    choices = ", ".join(re.findall(r"\| (\w+(?:, \w+)+) \|", text)).split(", ")
    return sorted({word.encode() for word in quoted + choices})


def main() -> None:
    numbers = [b"0", b"-1", b"65536", b"2147483647", b"4294967296", b"9223372036854775807", b"1e38", b"1e-45", b"nan"]
    keys = documented_words("reference.md", "quantization.md") + numbers
    stored = documented_words("files.md", "quantization.md") + numbers + b"F16 BF16 F64 I8 U8 I32 I64 BOOL".split()
    floats = [struct.pack("<f", value) for value in (1, -1, 3e38, 1e-45, float("inf"), float("nan"))]
    targets = {
        "arrays": (arrays(), numbers + floats + b"<f2 >f8 <i8 >u4 |u1 True False PK\6\7".split()),
        "bin": (iter([]), [b"adam", *floats]),
        "bundle": (iter([]), numbers + keys + b"true {} [] nntc.transpose_of train_set DataSet".split()),
        "csv": (
            csv(),
            numbers
            + b'label class target \r\n "" auto header_row= classes= decimal_mark=comma'.split(b" ")
            + b"NA None True Total $ % 2024-02-29 01-02-03 Jan T23:59:60Z PM |window= |stride= |horizon=".split(),
        ),
        "gguf": (ggufs(), floats + b"qwen2 qwen3 llama-bpe split.no split.count general.alignment .bias".split()),
        "hugging_face": (iter([]), numbers + b"true null {} [] qwen2 qwen3 rope_parameters attention_bias".split()),
        "ini": (ini(), keys + [b"\n%s=" % key for key in keys] + [b"\n[z]\ntype=", b"[valid_set]"]),
        "onnx": (onnx(), floats + b"location offset length data .. PARAMETER BUFFER pytorch".split()),
        "updates": (iter([]), numbers + rb"delta weights residual qint8 q4_0 F16 :group4 channels_last".split()),
        "peft": (iter([]), numbers + rb"true null {} [] \\. ^ $ lora_bias pissa".split()),
        "images": (images(), b"tRNS PLTE eXIf IDAT ROWS Exif II* \xff\xc9 \xff\xca \xff\xda \xff\xdd".split()),
        "properties": (properties(), keys + [b"|%s=" % key for key in keys]),
        "sounds": (sounds(), [*b"RIFX fLaC dns. data LIST fact SSND Info".split(), *floats]),
        "tokenizer": (tokenizers(), numbers + rb"true null {} [] \u0301 <|start_header_id|> <|eot_id|>".split()),
        "weights": (weights(), stored + floats),
    }
    for name, (seeds, words) in targets.items():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True)
        for number, seed in enumerate(seeds):
            (folder / str(number)).write_bytes(seed)
        for regression in HERE.glob(f"regressions/{name}-*"):
            (folder / regression.name).write_bytes(regression.read_bytes())
        escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in words)
        folder.with_suffix(".dict").write_text("".join(f'"{word}"\n' for word in escaped))


if __name__ == "__main__":
    main()
