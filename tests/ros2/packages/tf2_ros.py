"""A tf of single links, in which each message on /tf is one TransformStamped."""

from geometry_msgs.msg import TransformStamped


class TransformException(Exception):
    pass


class Buffer:
    def __init__(self):
        self.links = {}

    def lookup_transform(self, target_frame, source_frame, time):
        assert time.nanoseconds == 0
        try:
            return self.links[target_frame, source_frame]
        except KeyError:
            raise TransformException(f'"{source_frame}" does not exist') from None


class TransformListener:
    def __init__(self, buffer, node):
        def note(message):
            buffer.links[message.header.frame_id, message.child_frame_id] = message

        node.create_subscription(TransformStamped, "/tf", note, 100)
