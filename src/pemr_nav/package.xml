<?xml version="1.0"?>
<package format="3">
  <name>pemr_nav</name>
  <version>0.6.0</version>
  <description>Navigation by path estimation and memory recall, a base driver, and the launch files</description>
  <maintainer email="noreply@example.com">The pemr_nav authors</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>action_msgs</exec_depend>
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>eqa_core</exec_depend>
  <exec_depend>eqa_interfaces</exec_depend>
  <exec_depend>eqa_perception</exec_depend>
  <exec_depend>eqa_qa_node</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>nav2_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>unique_identifier_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
