<?xml version="1.0"?>
<package format="3">
  <name>eqa_lab</name>
  <version>0.6.0</version>
  <description>Training, evaluation, reports and the eqa command</description>
  <maintainer email="noreply@example.com">The pemr_nav authors</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>eqa_core</exec_depend>
  <exec_depend>eqa_interfaces</exec_depend>
  <exec_depend>eqa_perception</exec_depend>
  <exec_depend>eqa_qa_node</exec_depend>
  <exec_depend>eqa_sim_bridge</exec_depend>
  <exec_depend>pemr_nav</exec_depend>
  <exec_depend>rclpy</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
