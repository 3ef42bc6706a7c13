from setuptools import find_packages, setup

setup(
    name="eqa_qa_node",
    version="0.6.0",
    packages=find_packages(),
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/eqa_qa_node"]),
        ("share/eqa_qa_node", ["package.xml"]),
    ],
    entry_points={"console_scripts": ["answerer = eqa_qa_node.ros.main:main"]},
)
