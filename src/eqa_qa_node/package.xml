<?xml version="1.0"?>
<package format="3">
  <name>eqa_qa_node</name>
  <version>0.6.0</version>
  <description>Answering models and the answerer node</description>
  <maintainer email="noreply@example.com">The pemr_nav authors</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>eqa_core</exec_depend>
  <exec_depend>eqa_interfaces</exec_depend>
  <exec_depend>eqa_perception</exec_depend>
  <exec_depend>rclpy</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
