"""check_framework.py XCFRAMEWORK STUB: holds each binary to its property lists, and to the C library's stub."""

import plistlib
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

# The C functions for which Apple requires a reason.
CATEGORIES = {
    "FileTimestamp": {"stat", "fstat", "fstatat", "lstat", "getattrlist", "fgetattrlist", "getattrlistat"},
    "DiskSpace": {"statfs", "statvfs", "fstatfs", "fstatvfs"},
    "SystemBootTime": {"mach_absolute_time"},
}
# By variant: the name in Info.plist, and that in the binary.
PLATFORMS = {None: ("iPhoneOS", "ios"), "simulator": ("iPhoneSimulator", "iossimulator")}


def read(path: Path) -> Any:  # noqa: ANN401
    return plistlib.loads(path.read_bytes())


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def check(framework: Path, variant: str | None, system_symbols: set[str]) -> None:
    info = read(framework / "Info.plist")
    binary = framework / info["CFBundleExecutable"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", info["CFBundleShortVersionString"])
    assert info["CFBundleSupportedPlatforms"] == [PLATFORMS[variant][0]]

    headers = output("llvm-objdump", "--macho", "--private-headers", binary)
    assert re.search(rf"platform {PLATFORMS[variant][1]}\n", headers), headers
    assert f"minos {info['MinimumOSVersion']}" in headers
    assert f"name @rpath/{framework.name}/{binary.name} " in headers

    exports = output("llvm-nm", "--extern-only", "--defined-only", "-j", binary).split()
    assert "_nntc_model_train" in exports
    assert not [name for name in exports if not name.startswith(("_nntc_", "_ml_"))]
    imports = set(output("llvm-nm", "--undefined-only", "-j", binary).split())
    assert imports <= system_symbols, imports - system_symbols

    manifest = read(framework / "PrivacyInfo.xcprivacy")["NSPrivacyAccessedAPITypes"]
    declared = {entry["NSPrivacyAccessedAPIType"] for entry in manifest if entry["NSPrivacyAccessedAPITypeReasons"]}
    assert {"E174.1", "C617.1"} <= {reason for entry in manifest for reason in entry["NSPrivacyAccessedAPITypeReasons"]}
    called = {name[1:] for name in imports}
    assert declared == {f"NSPrivacyAccessedAPICategory{name}" for name, calls in CATEGORIES.items() if calls & called}


def main(bundle: Path, stub: Path) -> None:
    system_symbols = set(re.findall(r"[\w$]+", stub.read_text()))
    libraries = read(bundle / "Info.plist")["AvailableLibraries"]
    assert {library.get("SupportedPlatformVariant") for library in libraries} == set(PLATFORMS)
    for library in libraries:
        framework = bundle / library["LibraryIdentifier"] / library["LibraryPath"]
        check(framework, library.get("SupportedPlatformVariant"), system_symbols)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
