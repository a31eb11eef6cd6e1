"""One small scene, and writers that put it on disk without the package's help."""

import av
import cv2
import numpy as np
from PIL import Image

from distill_depth.data.synthetic.rooms import render_room

SIZE = (48, 64)
RGB, METRES, _ = render_room(7, SIZE)
METRES[5:9, 10:20] = 0
MILLIMETRES = np.rint(METRES * 1000).astype(np.uint16)


def put(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        Image.fromarray(np.ascontiguousarray(content)).save(path, **options)
    return path


def put_rooms(folder, count, first=0, change=lambda depth: depth, size=SIZE):
    """Paired folders of different rooms, with depth in millimetres."""
    for number in range(first, first + count):
        rgb, depth, _ = render_room(3 * number, size)
        put(folder / f"rgb/{number}.png", rgb)
        put(folder / f"depth/{number}.png", np.rint(change(depth) * 1000).astype(np.uint16))
    return folder


def put_video(path, pictures, rate=5, seconds_each=1):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, options={"g": "12", "preset": "veryfast"})
        stream.height, stream.width = pictures[0].shape[:2]
        for picture in pictures:
            for _ in range(rate * seconds_each):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return path


def zoomed_out(depth, factor):
    height, width = depth.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, 1 / factor)
    return cv2.warpAffine(depth, matrix, (width, height), flags=cv2.INTER_NEAREST)


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    return path
