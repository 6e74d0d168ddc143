"""Fails if a public C function or a field of its results has no counterpart in Java, unless docs/java.md says why."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path


def code_of(paths: Iterable[Path]) -> str:
    """Leaves out comments, so that naming something there does not count."""
    return re.sub(r"(?s)/\*.*?\*/|//[^\n]*", "", "\n".join(path.read_text() for path in sorted(paths)))


def excused(page: str) -> set[str]:
    """The functions in the rows of the last section's table that give a reason."""
    rows = re.findall(r"(?m)^\| (.+?) \| \S.* \|$", page.partition("## Not in Java")[2])
    return set(re.findall(r"`(nntc_\w+)`", " ".join(rows)))


def faults(root: Path) -> Iterator[str]:
    headers = code_of((root / "api/include/nntc").glob("*.h"))
    glue = code_of((root / "api/jni").glob("*.c"))
    java = code_of((root / "api/jni/nntc").glob("*.java"))
    reasons = excused((root / "docs/java.md").read_text())

    public = set(re.findall(r"(?m)^NNTC_API [^(;]*?(\w+)\(", headers))
    called = set(re.findall(r"\b(nntc_\w+)\(", glue))
    yield from (
        f"{name} has no counterpart in api/jni, and no reason in docs/java.md" for name in public - called - reasons
    )
    yield from (
        f"docs/java.md says that Java lacks {name}, which is bound or gone" for name in reasons - (public - called)
    )

    # The compiler rejects a C function that no table of methods names. This follows the chain on into Java.
    registered = set(re.findall(r'(?m)^\s*\{"(\w+)", "\(', glue))
    declared = set(re.findall(r"static native \S+ (\w+)\(", java))
    undeclared_code = re.sub(r"static native [^;]+;", "", java)
    native_code = re.sub(r"static native [^;]+;", "", code_of([root / "api/jni/nntc/Native.java"]))
    used = {*re.findall(r"Native(?:\.|::)(\w+)", undeclared_code), *re.findall(r"(\w+)\(", native_code)}
    yield from (f"Native.{name} is not both declared and registered" for name in registered ^ declared)
    yield from (f"no Java class calls Native.{name}" for name in declared - used)

    read = set(re.findall(r'"(\w+)"', java))
    results = r"(?s)typedef struct (nntc_\w+_info|nntc_progress|nntc_metrics|nntc_prediction|nntc_generation) \{(.*?)\}"
    for struct, body in re.findall(results, headers):
        function = re.search(rf"(?s)const {struct} \*info\b.*?\n\}}", glue)
        for field in re.findall(r"(\w+)(?:\[\w+\])?[,;]", body):
            if not (function and re.search(rf"\b{field}\b", function[0])) or field not in read:
                yield f"{struct}.{field} does not reach Java"
    for struct, body in re.findall(r"(?s)typedef struct (nntc_\w+_options) \{(.*?)\}", headers):
        options = re.search(rf"(?s)const {struct} options = .*?\}};", glue)
        for field in re.findall(r"(\w+)[,;]", body):
            if not options or f".{field} =" not in options[0]:
                yield f"Java cannot set {struct}.{field}"


if __name__ == "__main__":
    sys.exit("\n".join(sorted(faults(Path(__file__).parents[2]))) or None)
