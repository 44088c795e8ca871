"""Parses files, and writes modified ones with valid checksums, independently of the loader."""

import json
import struct
import zlib

from treefast._versions import VERSION


def parse_file(path):
    """Return a file's data, and its document as plain JSON."""
    raw = path.read_bytes()
    n_data, _ = struct.unpack_from("<QQ", raw, 16)
    return bytearray(raw[32 : 32 + n_data]), json.loads(zlib.decompress(raw[32 + n_data : -4]))


def write_raw_file(path, data, document, version=VERSION):
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    packed = zlib.compress(text)
    raw = b"\x89TREEFAST\r\n\x1a" + struct.pack("<IQQ", version, len(data), len(packed))
    raw += data + packed
    path.write_bytes(raw + struct.pack("<I", zlib.crc32(raw)))


def iter_locations(part):
    """Yield every (container, key) of a document."""
    for key in list(part) if isinstance(part, dict) else range(len(part)):
        yield part, key
        if isinstance(part[key], dict | list):
            yield from iter_locations(part[key])


def find_records(document, name=None):
    found = (part[key] for part, key in iter_locations(document) if isinstance(part[key], dict))
    return [each for each in found if "$" in each and name in (None, each["$"])]
