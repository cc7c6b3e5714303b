"""Seeded images, and a writer for them."""

import struct
import zlib

import numpy as np


def generate_image(seed, height=180, width=180):
    """Returns Gaussian blobs on a gradient, with noise, as uint8[height, width, 3]."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j][..., None]
    pixels = y * random.uniform(0, 255, 3) + (1 - y) * x * random.uniform(0, 255, 3)
    for top, left, size in random.uniform(0.05, 1, (8, 3)):
        weight = np.exp(-((y - top) ** 2 + (x - left) ** 2) / (size / 5) ** 2)
        pixels += weight * (random.uniform(0, 255, 3) - pixels)
    return (pixels + random.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)


def write_png(path, pixels, chunks=(), palette=False):
    def encode_chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = np.atleast_3d(pixels).shape
    colour = 3 if palette else {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, colour, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(row.dtype.newbyteorder(">")).tobytes() for row in pixels)
    parts = [(b"IHDR", header), *chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(encode_chunk(*part) for part in parts))
    return path
