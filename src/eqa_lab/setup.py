from setuptools import find_packages, setup

setup(
    name="eqa_lab",
    version="0.6.0",
    packages=find_packages(),
    package_data={"": ["*.html", "*.j2", "*.css", "*.js"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/eqa_lab"]),
        ("share/eqa_lab", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["eqa = eqa_lab.cli:main"]},
)
