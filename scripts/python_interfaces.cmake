# Shortens the build of interfaces for the ROS wheels, which have no C++ client library.

# rclpy needs only the C type support.
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "_cpp:")

# Compiles each generated library as one translation unit, so that its headers are parsed
# once. The C and introspection sources conflict, and stay separate.
function(enable_unity_builds)
  foreach(suffix typesupport_c typesupport_fastrtps_c generator_py)
    set(target ${PROJECT_NAME}__rosidl_${suffix})
    if(TARGET ${target})
      set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    endif()
  endforeach()
endfunction()

cmake_language(DEFER CALL enable_unity_builds)
