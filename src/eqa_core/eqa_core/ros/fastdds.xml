<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS's own 0.5 MB of shared memory cannot hold one 640x480 picture, so most are lost. -->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>pictures</transport_id>
      <type>SHM</type>
      <segment_size>6291456</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="pictures" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>pictures</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
