"""ORC files of one column, built stream by stream, for what pyarrow can't write or would not."""

from collections.abc import Callable, Iterable, Mapping

PRESENT, DATA, LENGTH, DICTIONARY_DATA, SECONDARY = 0, 1, 2, 3, 5
INT, STRING, BINARY, TIMESTAMP, STRUCT, DECIMAL, DATE, CHAR, INSTANT = (
    3,
    7,
    8,
    9,
    12,
    14,
    15,
    17,
    18,
)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def signed(number: int) -> bytes:
    return varint(2 * number if number >= 0 else -2 * number - 1)


def literals(numbers: Iterable[int], encode: Callable[[int], bytes] = varint) -> bytes:
    """Runs of version 1, of one value each."""
    return b"".join(b"\xff" + encode(number) for number in numbers)


def message(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(
        varint(tag << 3) + varint(value)
        if isinstance(value, int)
        else varint(tag << 3 | 2) + varint(len(value)) + value
        for tag, value in fields
    )


def attribute(key: str, value: str) -> tuple[int, bytes]:
    return 7, message((1, key.encode()), (2, value.encode()))


def chunk(content: bytes, is_plain: bool = False) -> bytes:
    return (2 * len(content) + is_plain).to_bytes(3, "little") + content


def orc_file(
    kind: int,
    rows: int,
    streams: Mapping[int, bytes],
    *,
    declared: Iterable[tuple] = (),
    dictionary: int | None = None,
    zone: str = "UTC",
    footer: Iterable[tuple] = (),
    codec: int = 0,
) -> bytes:
    """The column is "c". `declared` and `footer` add fields to its type and to the file's footer.

    With a codec, the streams are already made of chunks.
    """

    def stored(content: bytes) -> bytes:
        return chunk(content, is_plain=True) if codec else content

    data = b"".join(streams.values())
    encoding = message((1, 0)) if dictionary is None else message((1, 1), (2, dictionary))
    listed = [(1, message((1, key), (2, 1), (3, len(value)))) for key, value in streams.items()]
    stripe_footer = stored(message(*listed, (2, b""), (2, encoding), (3, zone.encode())))
    stripe = message((1, 3), (3, len(data)), (4, len(stripe_footer)), (5, rows))
    types = (4, message((1, STRUCT), (2, 1), (3, b"c"))), (4, message((1, kind), *declared))
    tail = stored(message((3, stripe), *types, (6, rows), *footer))
    postscript = message((1, len(tail)), (2, codec), (4, b"\0\x0c"), (8000, b"ORC"))
    return b"ORC" + data + stripe_footer + tail + postscript + bytes([len(postscript)])
