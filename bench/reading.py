"""CPU time to decode a 1080p image in each encoding, and to read the recordings that are named."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from cairn_bringup.recordings.opening import open_source
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.images import compressed_frame, frame_of
from cairn_core.measurements import Frame
from cairn_core.pixel_formats import BitDepth, raw_pixels
from common.tables import print_heading, print_row

WIDTH, HEIGHT, PADDING = 1920, 1080, 64
PICTURE = Path(__file__).parents[1] / "docs/demo.jpg"
# Bytes for each pixel in a row, and rows for each of the image's.
RAW = {
    "mono8": (1, 1),
    "mono16": (2, 1),
    "rgb8": (3, 1),
    "bgra8": (4, 1),
    "rgb16": (6, 1),
    "bayer_rggb8": (1, 1),
    "bayer_rggb16": (2, 1),
    "yuv422_yuy2": (2, 1),
    "nv21": (1, 1.5),
    "nv24": (1, 3),
}


def cpu_ms(work: Callable[[], object], repeats: int = 5) -> float:
    times_s = []
    for _ in range(repeats):
        began_s = time.process_time()
        work()
        times_s.append(time.process_time() - began_s)
    return 1000 * min(times_s)


def decoders() -> Iterator[tuple[str, Callable[[], Frame]]]:
    picture = cv2.resize(cv2.imread(str(PICTURE)), (WIDTH, HEIGHT))
    for encoding, (pixel_bytes, planes) in RAW.items():
        step = WIDTH * pixel_bytes + PADDING
        data = np.resize(picture, int(HEIGHT * planes) * step)
        pixels = partial(raw_pixels, data, encoding, WIDTH, HEIGHT, step, False, BitDepth())
        yield encoding, lambda pixels=pixels: frame_of(0, pixels())
    for codec in ("jpg", "png"):
        yield codec, partial(compressed_frame, 0, cv2.imencode(f".{codec}", picture)[1].tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path)
    recordings = parser.parse_args().recordings
    cv2.setNumThreads(1)
    print_heading(["Encoding", "To grey, ms"])
    for name, decode in decoders():
        print_row([name, f"{cpu_ms(decode):.1f}"])
    print_heading(["Recording", "Messages", "Opening, s", "Reading with no image decoded, s"])
    for path in recordings:
        began_s = time.process_time()
        source = open_source(path, [], ReadingSettings())
        opened_s, count = time.process_time(), sum(1 for _ in source.samples())
        print_row(
            [str(path), f"{count:,}", f"{opened_s - began_s:.2f}", f"{time.process_time() - opened_s:.2f}"]
        )


if __name__ == "__main__":
    main()
