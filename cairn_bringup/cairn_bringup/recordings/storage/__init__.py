"""A bag's files, as topics and serialized messages.

rosbags and mcap refuse a file that was cut off, and unpack whatever size it claims. So each format is walked
here, from its start and with no need of its end, and whole files are read the same way as cut ones.
"""
