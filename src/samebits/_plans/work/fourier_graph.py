"""Which butterflies a length gets. These choices decide bits and are frozen; see docs/fft.md."""

import functools
import itertools
import math

LONGEST_WHOLE = 4096  # a GPU's shared memory holds such a line
LONGEST_SECTION = 1024  # of a longer line, so that it holds several neighbouring columns

# A prime's own butterfly is more accurate than Bluestein's method. It serves wherever pocketfft
# would choose one, until the errors of the two ways are near.
PRIME_PER_BIT, LARGEST_PRIME = 44, 2048


def _small_factors(length: int) -> list[int]:
    """The prime factors that may be butterflies, from the least."""
    most = max(PRIME_PER_BIT * length.bit_length(), min(math.isqrt(2 * length), LARGEST_PRIME))
    factors = []
    for prime in range(2, most + 1):
        while length % prime == 0:
            factors.append(prime)
            length //= prime
    return factors


@functools.lru_cache(maxsize=512)
def working_length(length: int) -> int:
    """The length itself, or the longer one through which Bluestein's method goes."""
    if math.prod(_small_factors(length)) == length:
        return length
    least = 2 * length - 2
    if least > LONGEST_WHOLE:  # more padding takes a share of the error, to make up for the twists
        least = 5 * length // 2
    return min(odd << ((least - 1) // odd).bit_length() for odd in (1, 3, 5))


@functools.lru_cache(maxsize=512)
def sections(length: int) -> tuple[int, ...]:
    """The factors of a working length, each of which is one pass through memory."""
    if length <= LONGEST_WHOLE:
        return (length,)
    primes = _small_factors(length)[::-1]
    spreads = (_spread(primes, count) for count in itertools.count(2))
    return next(spread for spread in spreads if max(spread) <= max(LONGEST_SECTION, primes[0]))


def _spread(primes: list[int], count: int) -> tuple[int, ...]:
    products = [1] * count
    for prime in primes:
        products[products.index(min(products))] *= prime
    return tuple(products)


def radices(section: int) -> tuple[int, ...]:
    """The fewest even stages of up to 16, the larger first, and then the odd primes."""
    twos = (section & -section).bit_length() - 1
    count = -(-twos // 4)
    stages, rest = [1 << (twos + k) // count for k in reversed(range(count))], section >> twos
    for prime in range(3, rest + 1, 2):
        while rest % prime == 0:
            stages.append(prime)
            rest //= prime
    return tuple(stages)


def is_halved(length: int, gives_real: bool) -> bool:
    """Whether a real transform goes through a complex one of half its length.

    Real results of Bluestein's method come from the whole length, which discards half the error.
    """
    return length % 2 == 0 and not (gives_real and working_length(length // 2) != length // 2)


def twist_bits(done: int) -> int:
    """How many low bits of an index below `done` go to a twist's first factor."""
    return max(((done - 1).bit_length() + 1) // 2, 4)


def scale(length: int, halves: int, precision: int) -> float:
    """length^(-halves / 2), correctly rounded to this many bits."""
    divisor = length**halves
    shift = precision + divisor.bit_length()
    root = math.isqrt((1 << 2 * shift) // divisor)  # a tie would be a power of two, which is exact
    dropped = root.bit_length() - precision
    return math.ldexp((root >> dropped - 1) + 1 >> 1, dropped - shift)
