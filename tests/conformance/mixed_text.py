"""Text that is hard on a tokenizer: many scripts, code, emoji and odd white space."""

import random
import unicodedata
from pathlib import Path

ROOT = Path(__file__).parents[2]


def characters(first, last):
    """Only those of Unicode 3.2, on which the tables of every library agree."""
    every = map(chr, range(first, last + 1))
    return [each for each in every if unicodedata.ucd_3_2_0.category(each) not in ("Cn", "Cs")]


SCRIPTS = [
    characters(*block)
    for block in [
        (0x00, 0xFF),
        (0x100, 0x24F),  # Latin
        (0x300, 0x36F),  # combining marks
        (0x370, 0x3FF),  # Greek
        (0x400, 0x45F),  # Cyrillic
        (0x591, 0x5F4),  # Hebrew
        (0x621, 0x66D),  # Arabic
        (0x901, 0x970),  # Devanagari
        (0xE01, 0xE5B),  # Thai
        (0x1100, 0x11F9),  # the parts of Hangul
        (0x1E00, 0x1FFF),  # Latin and Greek with accents
        (0x2000, 0x218F),  # punctuation, signs, fractions and numerals
        (0x3000, 0x30FF),  # kana
        (0x4E00, 0x5200),  # Han
        (0xAC00, 0xAE00),  # Hangul
        (0xF900, 0xFFFD),  # forms that normalizing changes
        (0x1D400, 0x1D7FF),  # mathematical letters and digits
        (0x20000, 0x20100),  # rare Han
    ]
]
SPACES = [*"\t\n\v\f\r\x1c\x1f\x85\xa0\u1680\u180e\u2003\u2009\u200b\u2028\u2029\u202f\u3000\ufeff"]
SPACES += [" ", " ", " ", "\r\n", "\n\n", " \n", "\n "]
EMOJI = [*map(chr, range(0x1F600, 0x1F640)), "👩🏽‍💻", "👨‍👩‍👧", "🇯🇵", "❤️", "1️⃣", "🏳️‍🌈"]
ODDITIES = ["'s", "'T", "'Re", "'LL", "'\u017f", "don't", "3.14159", "1,000,000", "0x1F", "<0x41>"]
ODDITIES += ["e\u0301", "a\u0323\u0307", "q\u0307\u0323", "\uac00\u11a7", "\u1100\u1161\u11a8"]
ODDITIES += ["▁", "Ġ", "<|", "|>", "<s", "\0", "\ufffd", "\U0010ffff", "http://a.b/c?d=e&f=%20"]


def mixed_text(seed, length, extras=()):
    """About `length` characters. `extras`, such as added tokens, are strewn among them."""
    draw = random.Random(seed)
    files = [ROOT / "README.md", *sorted((ROOT / "src/base").glob("*.c")), Path(__file__)]
    prose = "".join(file.read_text(encoding="utf-8") for file in files)

    def excerpt():
        start = draw.randrange(len(prose))
        return prose[start : start + draw.randrange(60)]

    makers = [
        excerpt,
        lambda: "".join(draw.choices(draw.choice(SCRIPTS), k=draw.randint(1, 12))),
        lambda: "".join(draw.choices(SPACES, k=draw.randint(1, 4))),
        lambda: draw.choice(" \n\t=-*a0") * draw.choice([1, 1, 2, 2, 3, 4, 7, 16, 33, 70]),
        lambda: "".join(draw.choices(EMOJI, k=draw.randint(1, 2))),
        lambda: str(draw.randrange(10 ** draw.randint(1, 12))),
        lambda: draw.choice([*ODDITIES, *extras]),
        lambda: " ",
    ]
    parts = []
    while length > 0:
        parts.append(draw.choice(makers)())
        length -= len(parts[-1])
    return "".join(parts)
