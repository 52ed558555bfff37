<?xml version="1.0" encoding="UTF-8"?>
<!-- For the two ends of a split graph's link, which set it themselves. ROS adds the UDP transport. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <!-- Half of fastdds.xml's: each end is in two domains, and no raw image passes through it. -->
      <transport_descriptor>
        <transport_id>shm</transport_id>
        <type>SHM</type>
        <segment_size>16777216</segment_size>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="cairn" is_default_profile="true">
      <rtps>
        <userTransports><transport_id>shm</transport_id></userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
    <!-- Fast DDS would send 64 kB at once, in 45 IP fragments of which none may be lost, and ask every 3 s
         whether they came. Here each packet stands alone, and a loss is repaired at once. -->
    <data_writer profile_name="/cairn_link/news">
      <times><heartbeatPeriod><sec>0</sec><nanosec>80000000</nanosec></heartbeatPeriod></times>
      <propertiesPolicy>
        <properties><property><name>fastdds.max_message_size</name><value>1400</value></property></properties>
      </propertiesPolicy>
    </data_writer>
    <data_writer profile_name="/cairn_link/wish">
      <times><heartbeatPeriod><sec>0</sec><nanosec>80000000</nanosec></heartbeatPeriod></times>
      <propertiesPolicy>
        <properties><property><name>fastdds.max_message_size</name><value>1400</value></property></properties>
      </propertiesPolicy>
    </data_writer>
    <!-- Requests and replies: pause, resume and new_scan. -->
    <data_writer profile_name="client">
      <times><heartbeatPeriod><sec>0</sec><nanosec>80000000</nanosec></heartbeatPeriod></times>
    </data_writer>
    <data_writer profile_name="service">
      <times><heartbeatPeriod><sec>0</sec><nanosec>80000000</nanosec></heartbeatPeriod></times>
    </data_writer>
  </profiles>
</dds>
