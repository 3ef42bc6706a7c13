from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="pemr_nav",
    version="0.6.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/pemr_nav"]),
        ("share/pemr_nav", ["package.xml"]),
        ("share/pemr_nav/launch", [str(path) for path in Path("launch").glob("*.*")]),
    ],
    entry_points={
        "console_scripts": [
            "navigator = pemr_nav.ros.main:main",
            "base_driver = pemr_nav.ros.main:run_base_driver",
            "watchdog = pemr_nav.ros.main:run_watchdog",
            "nav2_watchdog = pemr_nav.ros.main:run_nav2_watchdog",
        ]
    },
)
