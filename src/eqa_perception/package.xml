<?xml version="1.0"?>
<package format="3">
  <name>eqa_perception</name>
  <version>0.6.0</version>
  <description>The encoders that the navigator and the answerer share</description>
  <maintainer email="noreply@example.com">The pemr_nav authors</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>eqa_core</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
