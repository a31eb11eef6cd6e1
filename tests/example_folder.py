"""The files that the examples in the docs take for granted, in miniature."""

import av
import cv2
import numpy as np

from distill_depth.data.synthetic.rooms import render_room
from distill_depth.io.pictures import write_picture

SIZE = (72, 96)


def write_examples(folder):
    """my-data/, photos/, night-photos/, photo.jpg and clip.mp4. No room shows twice."""
    rooms = (render_room(seed, SIZE) for seed in range(0, 999, 3))
    for split, count in (("train", 8), ("val", 2), ("test", 3)):
        for kind in ("rgb", "depth"):
            (folder / "my-data" / split / kind).mkdir(parents=True)
        for number, room in zip(range(count), rooms, strict=False):
            place = folder / "my-data" / split
            write_picture(place / "rgb" / f"{split}{number}.jpg", room.rgb)
            millimetres = (room.depth * 1000).round().astype(np.uint16)
            cv2.imwrite(str(place / "depth" / f"{split}{number}.png"), millimetres)
    (folder / "my-data" / "dataset.yaml").write_text(
        "train: train\nval: val\ntest: test\ndepth_scale: 1000\n"
        "intrinsics: {fx: 76.8, fy: 76.8, cx: 47.5, cy: 35.5}\n"
    )
    (folder / "photos").mkdir()
    for name in ("photo.jpg", *(f"photos/{number}.jpg" for number in range(4))):
        write_picture(folder / name, next(rooms).rgb)
    (folder / "night-photos").mkdir()
    for file in (folder / "photos").iterdir():
        cv2.imwrite(str(folder / "night-photos" / file.name), cv2.imread(str(file)) // 4)
    with av.open(str(folder / "clip.mp4"), "w") as video:
        stream = video.add_stream("h264", rate=1, height=SIZE[0], width=SIZE[1])
        for _ in range(3):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(next(rooms).rgb)))
        video.mux(stream.encode())
