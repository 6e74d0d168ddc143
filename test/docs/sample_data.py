"""Writes the made-up data that the manual's examples use into the working directory. It is the same every time."""

import datetime
import math
import random
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

# The mean weight in grams, and length and width in millimetres.
FRUIT = {"apple": (170, 72, 78), "lemon": (110, 84, 57), "pear": (175, 98, 66)}

# Whether a point is inked, in coordinates that run from -1 to 1 across the shape.
SHAPES: dict[str, Callable[[float, float], bool]] = {
    "circle": lambda x, y: 0.7 < math.hypot(x, y) < 1,
    "cross": lambda x, y: max(abs(x), abs(y)) < 1 and min(abs(x), abs(y)) < 0.17,
    "square": lambda x, y: 0.72 < max(abs(x), abs(y)) < 1,
}
SIDE = 28


def write_fruit(path: Path, count: int, chance: random.Random, labelled: bool = True) -> None:
    rows = [["id", "grams", "length", "width", "fruit"]]
    for index in range(count):
        name = list(FRUIT)[index % len(FRUIT)]
        rows.append([str(index + 1), *(str(round(chance.gauss(mean, 0.07 * mean))) for mean in FRUIT[name]), name])
    path.write_text("".join(",".join(row if labelled else row[:-1]) + "\n" for row in rows))


def write_rentals(path: Path, count: int, chance: random.Random) -> None:
    districts = {"Harbour": 19, "Hillside": 15, "Old Town": 23, "Riverside": 17, "Station": 12, "Westend": 21}
    lines = ["listing,listed,district,area,furnished,rent"]
    for index in range(count):
        day = datetime.date(2022, 1, 1) + datetime.timedelta(chance.randrange(730))
        district, area, furnished = chance.choice(list(districts)), chance.randint(25, 120), chance.random() < 0.3
        rent = area * districts[district] + 150 * furnished + chance.gauss(0, 40)
        shown = "" if chance.random() < 0.03 else furnished
        lines.append(f"L-{index + 1},{day},{district},{area},{shown},{rent:.0f}")
    path.write_text("\n".join(lines) + "\n")


def write_motion(path: Path, sessions: int, chance: random.Random) -> None:
    """Each activity swings an accelerometer at its own rate, in radians a row."""
    rates = {"cycle": 0.9, "run": 0.6, "walk": 0.3}
    lines = ["session,x,y,z,activity"]
    for session in range(sessions):
        activity = list(rates)[session % len(rates)]
        rate, phase = rates[activity] * chance.uniform(0.9, 1.1), chance.uniform(0, 6)
        for row in range(400):
            x, y, z = (mean + math.sin(rate * row + phase + mean) + chance.gauss(0, 0.3) for mean in (0, 1.5, 9.8))
            lines.append(f"{session + 1},{x:.2f},{y:.2f},{z:.2f},{activity}")
    path.write_text("\n".join(lines) + "\n")


def draw(shape: str, chance: random.Random) -> bytes:
    radius = chance.uniform(7, 10)
    left, top = (chance.uniform(radius + 1, SIDE - radius - 1) for _ in range(2))
    inked = (SHAPES[shape]((x - left) / radius, (y - top) / radius) for y in range(SIDE) for x in range(SIDE))
    return bytes(170 * is_inked + chance.getrandbits(6) for is_inked in inked)


def write_png(path: Path, pixels: bytes) -> None:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + pixels[at : at + SIDE] for at in range(0, len(pixels), SIDE)))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


def write_scene(index: int, chance: random.Random) -> None:
    """A bright disc and a dark one on grey. The mask ignores their outlines."""
    classes = [0] * SIDE**2
    for label in 1, 2:
        radius, left, top = chance.uniform(4, 6), chance.uniform(5, SIDE - 5), chance.uniform(5, SIDE - 5)
        for at in range(SIDE**2):
            distance = math.hypot(at % SIDE - left, at // SIDE - top)
            if distance < radius:
                classes[at] = label if distance < radius - 1 else 255
    levels = {0: 100, 1: 180, 2: 20, 255: 100}
    write_png(Path("scenes", "images", f"{index}.png"), bytes(levels[c] + chance.getrandbits(6) for c in classes))
    write_png(Path("scenes", "masks", f"{index}.png"), bytes(classes))


def write_npy(path: Path, shape: tuple[int, ...], values: list[float]) -> None:
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117) + "\n"
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack(f"<H{len(header)}s{len(values)}f", 118, header.encode(), *values))


def main() -> None:
    chance = random.Random(1)
    write_fruit(Path("fruit.csv"), 300, chance)
    write_fruit(Path("fruit_test.csv"), 90, chance)
    write_fruit(Path("fruit_new.csv"), 3, chance, labelled=False)

    train = [(name, draw(name, chance)) for _ in range(100) for name in SHAPES]
    test = [(name, draw(name, chance)) for _ in range(30) for name in SHAPES]
    for folder, pictures in ("train", train), ("test", test):
        for index, (name, pixels) in enumerate(pictures):
            write_png(Path("shapes", folder, name, f"{index // len(SHAPES)}.png"), pixels)
    write_npy(Path("x.npy"), (len(train), SIDE, SIDE), [pixel / 255 for _, pixels in train for pixel in pixels])
    write_npy(Path("y.npy"), (len(train),), [list(SHAPES).index(name) for name, _ in train])

    write_rentals(Path("rentals.csv"), 600, random.Random(2))
    write_motion(Path("motion.csv"), 9, random.Random(3))
    write_motion(Path("motion_new.csv"), 3, random.Random(4))
    for index in range(80):
        write_scene(index, random.Random(index))


if __name__ == "__main__":
    main()
