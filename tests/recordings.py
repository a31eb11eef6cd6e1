"""Writes frames as ROS bags and Stray Scanner folders, with the formats' own libraries."""

import struct

import av
import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from distill_depth.io.pictures import write_picture

KINDS = ("ros1", "ros2", "mcap")


def write_bag(path, kind, frames, fx, compressed=False, baseline=None, colours=("color",)):
    """`frames` are (rgb, metres). With `baseline`, the depth camera sits that far to the right."""
    store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.LATEST)
    if kind == "ros1":
        writer = rosbag1.Writer(path := path.with_suffix(".bag"))
    else:
        plugin = rosbag2.StoragePlugin["MCAP" if kind == "mcap" else "SQLITE3"]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
    serialise, connections = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr, {}

    def make(name, *fields):
        return store.types[name.replace("/", "/msg/")](*fields)

    def header(time, frame):
        stamp = make("builtin_interfaces/Time", *divmod(time, 10**9))
        return make("std_msgs/Header", *[0] * (kind == "ros1"), stamp, frame)

    def put(topic, time, message):
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=store)
        writer.write(connections[topic], time, serialise(message, message.__msgtype__))

    def image(name, time, frame, pixels, encoding):
        top, (height, width) = header(time, frame), pixels.shape[:2]
        k = np.array([[fx, 0, (width - 1) / 2], [0, fx, (height - 1) / 2], [0, 0, 1]])
        roi = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        numbers = np.zeros(5), k.ravel(), np.eye(3).ravel(), np.c_[k, np.zeros(3)].ravel()
        info = make("sensor_msgs/CameraInfo", top, height, width, "plumb_bob", *numbers, 0, 0, roi)
        put(f"/camera/{name}/camera_info", time, info)
        if not compressed:
            data = pixels.view(np.uint8).ravel()
            fields = height, width, encoding, 0, pixels[0].nbytes, data
            return put(f"/camera/{name}/image_raw", time, make("sensor_msgs/Image", top, *fields))
        if encoding == "rgb8":
            how, data = "compressed", cv2.imencode(".png", pixels[..., ::-1])[1]
            label = "rgb8; png compressed bgr8"
        else:
            data = struct.pack("<iff", 0, 0, 0) + cv2.imencode(".png", pixels)[1].tobytes()
            how, label = "compressedDepth", "16UC1; compressedDepth png"
        message = make("sensor_msgs/CompressedImage", top, label, np.frombuffer(data, np.uint8))
        return put(f"/camera/{name}/image_raw/{how}", time, message)

    with writer:
        if baseline:
            shift = make("geometry_msgs/Vector3", baseline, 0, 0)
            pose = make(
                "geometry_msgs/Transform", shift, make("geometry_msgs/Quaternion", 0, 0, 0, 1)
            )
            link = make("geometry_msgs/TransformStamped", header(0, "colour"), "depth", pose)
            put("/tf_static", 10**9, make("tf2_msgs/TFMessage", [link]))
        for number, (rgb, metres) in enumerate(frames):
            time = 10**9 + number * 10**8
            for name in colours:
                image(name, time, "colour", np.ascontiguousarray(rgb), "rgb8")
            frame, words = "colour" if baseline is None else "depth", np.rint(1000 * metres)
            image("depth", time + 5 * 10**6, frame, words.astype(np.uint16), "16UC1")
    return path


def write_scan(path, frames, fx):
    path.mkdir()
    with av.open(str(path / "rgb.mp4"), "w") as container:
        video = container.add_stream("libx264", 10)
        for number, (rgb, metres) in enumerate(frames):
            height, width = rgb.shape[:2]
            if not number:
                video.height, video.width = height, width
            container.mux(video.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
            # Holes hold a wrong value, of low confidence.
            words = np.where(metres > 0, np.rint(1000 * metres), 9000).astype(np.uint16)
            write_picture(path / f"depth/{number:06}.png", words)
            write_picture(path / f"confidence/{number:06}.png", 2 * (metres > 0).astype(np.uint8))
        container.mux(video.encode())
    (path / "camera_matrix.csv").write_text(f"{fx}, 0, {width / 2}\n0, {fx}, {height / 2}\n0, 0, 1")
    return path
