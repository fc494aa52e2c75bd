"""Test data from integer arithmetic alone, so that it is the same bits everywhere.

Data is laid out in *runs*, the sets of terms that one output adds up. A pattern gives each element
from a hash of its seed, run and position. Changing a pattern changes the known answers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from samebits._arrays.bit_patterns import FRACTION_BITS

Words = NDArray[np.uint64]


@dataclass(frozen=True)
class Slots:
    """For each element: its run, its position in that run, and the run's length."""

    seed: int
    run: NDArray[np.int64]
    position: NDArray[np.int64]
    length: NDArray[np.int64]

    def words(self, stream: int = 0) -> Words:
        """Hash each slot with the finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
        z = ((self.run << 32) + self.position).astype(np.uint64) + np.uint64(1)
        z = z * np.uint64(0x9E3779B97F4A7C15) + np.uint64((self.seed << 8) + stream)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return z ^ (z >> np.uint64(31))

    def below(self, bound: int, stream: int = 1) -> NDArray[np.int64]:
        return (self.words(stream) % np.uint64(bound)).astype(np.int64)

    def third(self) -> NDArray[np.int64]:
        """0, 1 or 2; the last third takes what is left over."""
        size = self.length // 3
        return (self.position >= size).astype(np.int64) + (self.position >= 2 * size)

    def echoed(self) -> "Slots":
        """Make the second third of each run repeat the first, backwards."""
        mirrored = 2 * (self.length // 3) - 1 - self.position
        return replace(self, position=np.where(self.third() == 1, mirrored, self.position))


@dataclass(frozen=True)
class _Format:
    fraction_bits: int
    width: int

    @property
    def bias(self) -> int:
        return (1 << (self.width - self.fraction_bits - 2)) - 1

    @property
    def sign(self) -> np.uint64:
        return np.uint64(1 << (self.width - 1))

    def power(self, field: int) -> np.uint64:
        return np.uint64(field << self.fraction_bits)

    def draw(self, slots: Slots, lowest: int, highest: int) -> Words:
        """Random signs and fractions, with exponent fields in the given closed range."""
        fields = (lowest + slots.below(highest - lowest + 1)).astype(np.uint64)
        sign_and_fraction = slots.words() & (self.sign | (self.power(1) - np.uint64(1)))
        return sign_and_fraction | fields << np.uint64(self.fraction_bits)


def _plain(slots: Slots, form: _Format) -> Words:
    """Ordinary numbers, small enough that 2^18 magnitudes add up within float16."""
    return form.draw(slots, form.bias - 8, form.bias - 2)


def _wide(slots: Slots, form: _Format) -> Words:
    return form.draw(slots, 0, 2 * form.bias)


def _tiny(slots: Slots, form: _Format) -> Words:
    """Subnormals and their neighbours, whose squares underflow."""
    return form.draw(slots, 0, 2)


def _huge(slots: Slots, form: _Format) -> Words:
    """Numbers whose squares overflow."""
    return form.draw(slots, 2 * form.bias - 12, 2 * form.bias - 10)


def _offset(slots: Slots, form: _Format) -> Words:
    """A few ulps above 1024: the textbook formula for the variance loses every digit."""
    return form.power(form.bias + 10) + (slots.words() & np.uint64(3))


def _cancel(slots: Slots, form: _Format) -> Words:
    """Numbers of every size, then their negatives, then the tiny terms that make the answer."""
    third = slots.third()
    large = _wide(slots.echoed(), form) ^ np.where(third == 1, form.sign, np.uint64(0))
    return np.where(third == 2, form.draw(slots, 0, 6), large)


def _echo(slots: Slots, form: _Format) -> Words:
    """Factors under which the terms of "cancel" still cancel."""
    return form.draw(slots.echoed(), form.bias - 1, form.bias + 3)


def _tie(slots: Slots, form: _Format) -> Words:
    """Zeros but for a number, half its ulp, and a least subnormal or zero to break the tie."""
    field = form.bias + 8
    number = form.draw(slots, field, field) & ~form.sign
    nudge = slots.words() & (form.sign | np.uint64(1))
    places = [slots.position == p for p in (0, slots.length - 1, slots.length // 2)]
    return np.select(places, [number, form.power(field - form.fraction_bits - 1), nudge], 0)


def _with_specials(numbers: Words, slots: Slots, form: _Format, chosen: NDArray[np.bool_]) -> Words:
    infinity = form.power(2 * form.bias + 1)
    one = np.uint64(1)
    specials = np.array([0, 1, infinity - one, infinity, infinity, infinity + one], np.uint64)
    return np.where(chosen, specials[slots.below(6, stream=2)] | (numbers & form.sign), numbers)


def _special(slots: Slots, form: _Format) -> Words:
    """Ordinary numbers, with about one zero, extreme, infinity or NaN a run."""
    chosen = slots.words(stream=3) % slots.length.astype(np.uint64) == 0
    return _with_specials(_plain(slots, form), slots, form, chosen)


def _anything(slots: Slots, form: _Format) -> Words:
    """For elementwise functions: ordinary numbers, numbers of every size, and special values."""
    kind = slots.below(8, stream=3)
    numbers = np.where(kind < 4, _plain(slots, form), _wide(slots, form))
    return _with_specials(numbers, slots, form, kind == 7)


def _argument(slots: Slots, form: _Format) -> Words:
    """From 1/64 to 32 in size, where the elementary functions vary most."""
    return form.draw(slots, form.bias - 6, form.bias + 4)


_FLOAT_PATTERNS: dict[str, Callable[[Slots, _Format], Words]] = {
    "plain": _plain,
    "wide": _wide,
    "tiny": _tiny,
    "huge": _huge,
    "offset": _offset,
    "cancel": _cancel,
    "echo": _echo,
    "tie": _tie,
    "special": _special,
    "anything": _anything,
    "argument": _argument,
}


def dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def fill(pattern: str, dtype_name: str, slots: Slots) -> NDArray[Any]:
    """Return one element for each slot. Integers span their whole type, whatever the pattern."""
    dtype = dtype_named(dtype_name)
    if dtype.kind == "c":
        part = f"float{4 * dtype.itemsize}"
        parts = [fill(pattern, part, replace(slots, seed=slots.seed + (k << 40))) for k in (0, 1)]
        return np.stack(parts, -1).view(dtype)[..., 0]
    if dtype_name in FRACTION_BITS:
        form = _Format(FRACTION_BITS[dtype_name], 8 * dtype.itemsize)
        words = _FLOAT_PATTERNS[pattern](slots, form)
    else:
        words = slots.words() & np.uint64(1) if dtype.kind == "b" else slots.words()
    return words.astype(f"u{dtype.itemsize}").view(dtype)
