"""Drives the map navigator's plans through Nav2's actions. This package imports no ROS."""
