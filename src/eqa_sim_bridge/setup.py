from setuptools import find_packages, setup

setup(
    name="eqa_sim_bridge",
    version="0.6.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/eqa_sim_bridge"]),
        ("share/eqa_sim_bridge", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["sim = eqa_sim_bridge.ros.main:main"]},
)
