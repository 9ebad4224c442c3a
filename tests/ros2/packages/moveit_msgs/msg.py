from carriers import alias
from test_msgs.msg import Strings

ServoStatus = Strings
alias(ServoStatus, message="string_value")
ServoStatus.code = property(lambda status: int(status.bounded_string_value))
