<?xml version="1.0"?>
<package format="3">
  <name>eqa_sim_bridge</name>
  <version>0.6.0</version>
  <description>Houses, the simulator and the sim node</description>
  <maintainer email="noreply@example.com">The pemr_nav authors</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>eqa_core</exec_depend>
  <exec_depend>eqa_interfaces</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
