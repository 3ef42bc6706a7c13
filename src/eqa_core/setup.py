from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="eqa_core",
    version="0.6.0",
    packages=find_packages(),
    package_data={"": ["*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/eqa_core"]),
        ("share/eqa_core", ["package.xml"]),
        ("share/eqa_core/models", [str(path) for path in Path("models").iterdir()]),
    ],
)
