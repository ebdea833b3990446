"""Builds CUDA sources as host libraries, and keeps them between runs."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-w", "-fno-exceptions", f"-I{_HERE}")
_KERNEL_FLAGS = (
    *("-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fwrapv", "-fno-math-errno"),
    # The scheduler handles the sanitizer's reports, so its library stays out.
    *("-fsanitize=alignment,bounds", "-nodefaultlibs", "-Wl,-Bsymbolic", "-include", "device.h"),
)
_DYNAMIC_SHARED = re.compile(
    r"extern\s+(?:__align__\(\w+\)\s+)?__shared__\s+([^;]*?)(\w+)\[\](.*?);"
)
_ALIGNMENT = re.compile(r"(?:__align__|alignas)\(\w+\)")
_KERNEL = re.compile(r"^KERNEL(?:_OF\([^)]*\))?\s+(\w+)\(", re.MULTILINE)


def kernel_names(source):
    return _KERNEL.findall(source)


@cache
def kernel_library(source, macros=()):
    """Exports each kernel as `emulate_NAME`. Calls hold the GIL: the scheduler is not reentrant."""
    _scheduler()
    text = _DYNAMIC_SHARED.sub(_point_at_dynamic_shared, source)
    text += "".join(f"\nEXPORT_KERNEL({name})" for name in kernel_names(source))
    defines = [f"-D{macro}={value}" for macro, value in macros]
    return ctypes.PyDLL(_build(text, (*_KERNEL_FLAGS, *defines)))


def _point_at_dynamic_shared(declaration):
    kind, name, axes = _ALIGNMENT.sub("", declaration[1]), declaration[2], declaration[3]
    return f"auto* const {name} = ({kind}(*){axes})emulator::dynamic_shared;"


@cache
def _scheduler():
    text = (_HERE / "scheduler.cpp").read_text(encoding="utf-8")
    return ctypes.CDLL(_build(text, ("-O2", "-fcf-protection=none")), ctypes.RTLD_GLOBAL)


def _build(text, flags):
    headers = [path.read_text(encoding="utf-8") for path in sorted(_HERE.glob("*.h"))]
    digest = hashlib.sha256(repr((text, _FLAGS[:-1], flags, headers)).encode()).hexdigest()[:24]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rankline/emulator")
    library = folder / f"{digest}.so"
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            source, built = Path(scratch, "kernel.cpp"), Path(scratch, "kernel.so")
            source.write_text(text, encoding="utf-8")
            command = ["g++", *_FLAGS, *flags, source, "-o", built, "-lm", "-lc", "-lgcc"]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                raise RuntimeError(f"g++ failed:\n{result.stderr[:4000]}")
            built.replace(library)
    return str(library)
