"""A ROS 2 node: `image` and `camera_info` in, `depth` out as 32FC1 metres.

python ros2_node.py --ros-args -p model:=student.onnx -r image:=/camera/color/image_raw
"""

from array import array

import distill_depth as dd
from distill_depth.io.ros_images import colour_of


def depth_fields(model, image, info=None):
    """The fields of the depth message for an image message, and for its camera if that is known."""
    focal = info.k[0] / info.width if info and info.k[0] else None
    metres = model.predict(colour_of(image), focal=focal).astype("<f4")
    height, width = metres.shape
    return {
        "header": image.header,
        "height": height,
        "width": width,
        "encoding": "32FC1",
        "is_bigendian": 0,
        "step": 4 * width,
        "data": array("B", metres.tobytes()),
    }


def main():
    import rclpy
    from rclpy.qos import QoSProfile, ReliabilityPolicy
    from sensor_msgs.msg import CameraInfo, Image

    rclpy.init()
    node, camera = rclpy.create_node("distill_depth"), {}
    video = dd.load(node.declare_parameter("model", "student.onnx").value).stream()
    # Only the newest frame waits, so that depth is never older than it must be.
    newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
    publisher = node.create_publisher(Image, "depth", 1)

    def answer(image):
        publisher.publish(Image(**depth_fields(video, image, **camera)))

    node.create_subscription(CameraInfo, "camera_info", lambda got: camera.update(info=got), newest)
    node.create_subscription(Image, "image", answer, newest)
    rclpy.spin(node)


if __name__ == "__main__":
    main()
