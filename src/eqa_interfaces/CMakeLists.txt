cmake_minimum_required(VERSION 3.20)
project(eqa_interfaces)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(action_msgs REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  action/Ask.action
  msg/Detection.msg
  msg/MotionCommand.msg
  msg/MotionResult.msg
  msg/ObjectCrop.msg
  msg/Question.msg
  msg/SceneGraph.msg
  msg/TargetPose.msg
  srv/AnswerFrames.srv
  srv/ResetSim.srv
  DEPENDENCIES action_msgs builtin_interfaces geometry_msgs sensor_msgs
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
