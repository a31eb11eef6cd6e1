"""With DISTILL_DEPTH_LIGHT=1, install only what running an exported file needs."""

import os
import re
from configparser import ConfigParser

from setuptools import setup

LIGHT = {"filelock", "lazy-loader", "numpy", "onnx", "onnxruntime", "opencv-python-headless"}
LIGHT |= {"pillow", "platformdirs", "pydantic", "rich", "ruamel.yaml", "typer"}

settings = ConfigParser()
settings.read("setup.cfg", "utf-8")
needed = settings["options"]["install_requires"].split()
if os.environ.get("DISTILL_DEPTH_LIGHT") == "1":
    needed = [each for each in needed if re.split("[<=>]", each)[0] in LIGHT]
setup(install_requires=needed)
