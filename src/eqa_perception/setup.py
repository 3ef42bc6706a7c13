from setuptools import find_packages, setup

setup(
    name="eqa_perception",
    version="0.6.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/eqa_perception"]),
        ("share/eqa_perception", ["package.xml"]),
    ],
)
