"""The processor levels that kernels are compiled for.

A kernel is compiled for the best level that the machine runs, not for its exact processor. So a wheel can hold the code
that the machine would have compiled, and a cache can serve every machine of a level. The wheel's build reads this file
without importing soop.
"""

from typing import NamedTuple

from llvmlite import binding

ARCHITECTURE = binding.get_process_triple().partition("-")[0]
LLVM_VERSION = binding.llvm_version_info[0]


class Level(NamedTuple):
    name: str  # LLVM's name of the processor
    architecture: str
    features: str = ""  # every extension that LLVM may use for it without being asked to by an intrinsic
    first_llvm: int = 0

    def runs_on(self, features: str) -> bool:
        """Tell whether a processor with these features, written as in ``+avx2,-avx512f``, runs the level's code."""
        return {f"+{feature}" for feature in self.features.split()} <= set(features.split(","))


_V2 = "cx16 sahf popcnt crc32 sse3 ssse3 sse4.1 sse4.2"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_ZEN_4 = (
    f"{_V4} avx512bf16 avx512bitalg avx512ifma avx512vbmi avx512vbmi2 avx512vnni avx512vpopcntdq"
    " adx gfni pclmul prfchw sse4a vpclmulqdq"
)

# The best come first. AMD's AVX-512 has its own level because for Intel's, LLVM keeps loops to 256-bit vectors.
ALL_LEVELS = (
    Level("znver4", "x86_64", _ZEN_4, first_llvm=16),
    Level("x86-64-v4", "x86_64", _V4),
    Level("x86-64-v3", "x86_64", _V3),
    Level("apple-m1", "arm64"),  # Only macOS calls the architecture arm64.
    Level("generic", "aarch64"),
)
LEVELS = [level for level in ALL_LEVELS if level.architecture == ARCHITECTURE]
COMPILABLE_LEVELS = [level for level in LEVELS if level.first_llvm <= LLVM_VERSION]


def best_level(features: str) -> Level | None:
    """Return the level to compile for on a processor with these features, or None if it is below them all."""
    return next((level for level in COMPILABLE_LEVELS if level.runs_on(features)), None)


def loadable_levels(features: str) -> list[Level]:
    """Return the levels whose precompiled code to look for: the best one, and any that this LLVM is too old for."""
    best = best_level(features)
    return [level for level in LEVELS[: LEVELS.index(best) + 1] if level.runs_on(features)] if best else []
